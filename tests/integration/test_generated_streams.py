"""Synthetic streams through `driftline generate` and `replay`."""

import shlex

import polars as pl
import pytest
from support.commands import run_command
from support.streams import collect_table

import driftline as dl
from driftline.generators import join, sea, stagger


def test_generate_command_writes_a_gzipped_join(tmp_path):
    arguments = shlex.split("generate sea --rows 900 --set noise=0 --then-set concept=3 --every 300 --output s.csv.gz")
    process = run_command(*arguments, cwd=tmp_path)
    expected = collect_table(join(sea(900, noise=0), sea(900, 1, concept=3, noise=0), every=300))
    assert process.stderr == "Change points: 300, 600\n"
    assert pl.read_csv(tmp_path / "s.csv.gz", schema=expected.schema).equals(expected)


def test_replay_accepts_a_synthetic_stream():
    assert dl.replay(stagger(5000, concept=3), dl.Majority()).accuracy == pytest.approx(2 / 3, abs=0.02)
