import os
import sys
from collections import Counter

import pytest

from driftline.errors import InputError
from driftline.io import read
from driftline.io.delimited import DelimitedTable


def test_later_files_match_by_name_or_else_by_position(write_file, collect_rows):
    paths = [
        write_file("x,y,label\n1,2,a\n"),
        write_file("LABEL;y;x\nb;4;3\n", "b.csv"),
        write_file("5,6,c\n", "c.csv"),
    ]
    assert collect_rows(read(paths)) == [(1.0, 2.0, "a"), (3.0, 4.0, "b"), (5.0, 6.0, "c")]
    assert list(read(*paths, names=["p", "q", "r"]).roles) == ["p", "q", "r"]


def test_invalid_inputs_are_rejected_before_iteration(write_file, tmp_path):
    first = write_file("x,y,label\n1,2,a\n")
    for later, message in [
        (write_file("x,z,label\n1,2,a\n", "b.csv"), "lacks 'y' and adds 'z'"),
        (write_file("1,a\n", "c.csv"), "has 2 columns"),
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path, "directory"),
    ]:
        with pytest.raises(InputError, match=message):
            read(first, later)


def test_a_column_of_a_pipe_takes_its_kind_from_its_first_value(monkeypatch):
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(b"x,y,z,label\n1,,NA,a\n")
        chunks = iter(stream := read("-"))
        assert next(chunks).features.rows() == [(1, None, None)]
        pipe.write(b"2,red,5,b\n")
        assert next(chunks).features.rows() == [(2, "red", 5)]
    assert (stream.roles["y"], stream.roles["z"]) == ("nominal", "numeric")


def test_a_decimal_after_a_million_integers_is_parsed(write_file):
    chunks = list(read(write_file("x,label\n" + "12,a\n" * 1_000_000 + "2.5,b\n")))
    assert sum(chunk.features["x"].sum() for chunk in chunks) == 12_000_002.5


def test_more_than_20000_columns_are_rejected(write_file):
    def write_wide_file(column_count):
        return write_file(
            ",".join(f"x{index}" for index in range(column_count)) + "\n" + ("2," * (column_count - 1) + "a\n") * 3
        )

    assert next(iter(read(write_wide_file(2001)))).features.shape == (3, 2000)
    with pytest.raises(InputError, match="more than 20,000 columns"):
        read(write_wide_file(20_001))


def test_arff_samples_have_all_their_rows(reference_data):
    for path in (reference_data / "arff").iterdir():
        if path.name == "SimpleStringTimeSeries.arff":
            with pytest.raises(InputError, match=r"'time series'.*relational"):
                read(path)
            continue
        lines = path.read_text(encoding="utf-8").lower().split("@data")[-1].splitlines()
        row_count = sum(line.strip()[:1] not in ("", "%") for line in lines)
        assert sum(map(len, read(path))) == row_count > 0, path.name


def test_progress_increases_to_one_over_small_chunks(write_file, small_blocks):
    stream = read(write_file("x,label\n" + "1,a\n" * 500))
    assert stream.progress == 0
    steps = [(stream.progress, len(chunk)) for chunk in stream]
    fractions, sizes = zip(*steps, strict=True)
    assert list(fractions) == sorted(set(fractions))
    assert fractions[-1] == 1
    assert sum(sizes) == 500
    assert max(sizes) <= 53


def test_a_pipe_yields_each_row_before_the_next_is_written(monkeypatch):
    reader, writer = os.pipe()
    with open(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with open(writer, "wb", buffering=0) as pipe:
            pipe.write(b"x,label\n1,a\n")
            stream = read("-")
            chunks = iter(stream)
            assert next(chunks).features.rows() == [(1.0,)]
            pipe.write(b"2.5,b\n3")
            assert next(chunks).features.rows() == [(2.5,)]
            pipe.write(b",c")
        assert [chunk.labels.to_list() for chunk in chunks] == [["c"]]
    assert stream.progress is None
    with pytest.raises(InputError, match="only once"):
        list(stream)


@pytest.mark.parametrize(
    ("files", "row_count", "numeric_count", "nominal_count", "class_count"),
    [
        ("kddcup.data_10_percent.gz corrected.gz", 805_050, 38, 3, 40),
        ("elecNormNew.arff.gz", 45_312, 7, 1, 2),
        ("noaa_weather.csv.gz", 18_159, 8, 0, 2),
        ("covtype.csv.gz", 581_012, 54, 0, 7),
        ("ozone_eighthr.data.gz", 2_534, 72, 0, 2),
        ("random_tree_100k.arff.gz", 100_000, 5, 5, 2),
    ],
)
def test_reference_streams_use_only_the_polars_parser(
    monkeypatch, reference_data, files, row_count, numeric_count, nominal_count, class_count
):
    stream = read([reference_data / name for name in files.split()])
    monkeypatch.setattr(DelimitedTable, "validate_record", lambda *_: pytest.fail("split cell by cell"))
    monkeypatch.setattr("driftline.io.stream.parse_numbers", lambda *_: pytest.fail("parsed from text"))
    labels = Counter(label for chunk in stream for label in chunk.labels.to_list())
    roles = Counter(stream.roles.values())
    assert labels.total() == row_count
    assert roles["numeric"] == numeric_count
    assert roles["nominal"] == nominal_count
    assert len(labels) == class_count
