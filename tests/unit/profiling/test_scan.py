"""`dl.profile` on frames and streams."""

import json
import sys

import numpy as np
import pandas as pd
import polars as pl
from support.streams import UNSAFE_NAME, generate_profile_frame

import driftline as dl


def test_pandas_columns_have_their_kind_and_distinct_count():
    frame = pd.DataFrame({"row": [1, np.nan, np.inf], "b": ["x", None, "x"], "c": [None] * 3})
    columns = dl.profile(frame).to_dict()["columns"].values()
    assert [(column["kind"], column["distinct"]) for column in columns] == [
        ("numeric", 1),
        ("nominal", 1),
        ("empty", 0),
    ]


def test_ignored_columns_are_excluded_and_the_target_is_included(tmp_path):
    generate_profile_frame().write_csv(tmp_path / "in.csv")
    profile = dl.profile(dl.read(tmp_path / "in.csv", ignore=["id", UNSAFE_NAME]))
    assert list(profile.columns) == ["day", "stationary", "gradual", "abrupt"]


def test_extreme_floats_give_valid_json_and_a_report():
    profile = dl.profile(pl.DataFrame({"a": [sys.float_info.max, 0, -sys.float_info.max]}))
    statistics = json.loads(json.dumps(profile.to_dict(), allow_nan=False))["columns"]["a"]
    assert sum(statistics["histogram"]["counts"]) == 3
    assert statistics["std"] is None
    assert "Histogram" in profile.report().html
