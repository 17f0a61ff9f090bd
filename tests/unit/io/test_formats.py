import gzip
import io
import os
import sys
from compression import zstd
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from driftline.errors import InputError
from driftline.io import read

FRAME = pl.DataFrame({"f1": [1.5, 0.0], "f2": [2, 3], "label": ["007", "1"]})
ROWS = [(1.5, 2, "007"), (0, 3, "1")]


def serialize_frame(write_to):
    write_to(buffer := io.BytesIO())
    return buffer.getvalue()


def build_workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 1, row)
    return buffer.getvalue()


CONTENTS = {
    "csv": serialize_frame(FRAME.write_csv),
    "jsonl": serialize_frame(FRAME.write_ndjson),
    "parquet": serialize_frame(FRAME.write_parquet),
    "xlsx": build_workbook(data=[FRAME.columns, *ROWS]),
    "libsvm": b"# made by hand\n007 qid:1 1:1.5 2:2 # first\n1 2:3\n",
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd.compress], ids=["plain", "gzip", "zstd"])
@pytest.mark.parametrize("name", CONTENTS)
def test_every_format_is_read_from_a_file_and_a_pipe(write_file, collect_rows, monkeypatch, name, compress):
    content = compress(CONTENTS[name])
    stream = read(write_file(content))
    assert collect_rows(stream) == ROWS
    assert collect_rows(stream) == ROWS  # a second pass
    assert stream.progress == 1
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(content)
    with open(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert collect_rows(read("-", kinds={"f1": "numeric", "f2": "numeric"})) == ROWS


def test_json_keys_may_be_absent_nested_or_late(write_file, small_blocks):
    early = '{"a": {"b": 1, "c": [true]}, "y": "p"}\n' + '{"y": "q", "a": null}\n' * 1200
    stream = read(write_file(early + '{"y": "p", "late": "red", "a": {"b": 2.5}}\n'))
    features = pl.concat([chunk.features for chunk in stream], how="diagonal_relaxed")
    rows = features.select("a.b", "a.c.0", "late").rows()
    assert len(rows) == 1202
    assert rows[:2] == [(1, "true", None), (None,) * 3]
    assert rows[-1] == (2.5, None, "red")
    assert (stream.roles["late"], stream.roles["y"]) == ("nominal", "target")


def test_a_json_label_may_first_appear_late_and_files_may_differ(write_file):
    paths = write_file('{"x": 1}\n' * 1500 + '{"x": 2, "y": "p"}\n'), write_file('{"y": "q", "z": 3}\n', "b")
    chunks = list(read(paths, target="y"))
    assert [chunk.labels[-1] for chunk in chunks] == ["p", "q"]
    assert chunks[-1].features.to_dicts() == [{"x": None, "z": 3}]


def test_a_sheet_with_a_title_blank_rows_and_dates_is_read(write_file, collect_rows):
    table = [
        [],
        ["Report"],
        [],
        ["seen", "x", "label"],
        [datetime(1970, 2, 1, 1), 1.234, 1],
        [],
        [datetime(1970, 2, 2), "NA", 2],
    ]
    stream = read(write_file(build_workbook(notes=[["By hand"]], data=table)), time="seen")
    assert collect_rows(stream) == [(1.234, "1"), (None, "2")]
    assert next(iter(stream)).times.tolist() == [31 * 86_400 + 3600, 32 * 86_400]
    assert collect_rows(read(write_file(build_workbook(a=table, b=[FRAME.columns, *ROWS])), sheet="B")) == ROWS


def test_parquet_keeps_its_types(write_file):
    columns = {"seen": [datetime(1970, 1, 2)], "zip": ["01"], "s": [{"x": float("nan")}], "tags": [[1]], "y": [1]}
    (chunk,) = read(write_file(serialize_frame(pl.DataFrame(columns).write_parquet)), time="seen", ignore="tags")
    assert chunk.features.to_dicts() == [{"zip": "01", "s.x": None}]
    assert chunk.times.tolist() == [86_400]


INVALID_INPUTS = {
    "line 2: invalid JSON": '{"x": 1, "y": 2}\n{"x": 1,\n',
    "line 1: the line is not a JSON object": '[{"x": 1, "y": 2}]\n',
    "line 1: the key 'x' is duplicated": '{"x": 1, "x": 2}\n',
    "line 1: values are nested": '{"x":' * 17 + "1" + "}" * 17,
    "nested more than 16": '{"x":' + "[" * 100_000,
    "unpaired surrogate": '{"x": "\\ud800", "y": 1}',
    "line 2: the target could be": '{"x": 1, "z": 1}\n{"x": 1, "z": 1, "y": 2}\n',
    "line 2, column 'x'": '{"x": 1, "y": 1}\n{"x": "many", "y": 2}\n',
    "line 2: an index is duplicated": "1 1:2\n1 1:2 1:3\n",
    "line 2: .* not a LIBSVM row": "1 1:2\n1 1:x\n",
    "20,000 columns": "1 999999999:2\n",
    "row 2, column 'x'": serialize_frame(pl.DataFrame({"x": [1.0, float("inf")], "y": [1, 2]}).write_parquet),
    "read as Parquet": CONTENTS["parquet"][:-20],
    "read as a workbook": CONTENTS["xlsx"][:-200],
    "row 5, column 'f1'": build_workbook(a=[[], FRAME.columns, *ROWS, ["many", 1, 1]]),
    "Set sheet": build_workbook(a=ROWS, b=ROWS),
    "truncated": zstd.compress(CONTENTS["csv"] * 50)[:-4],
}


@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_errors_name_the_location_and_cause(write_file, message):
    with pytest.raises(InputError, match=message):
        list(read(write_file(INVALID_INPUTS[message])))


def test_a_no_break_space_is_normalized(write_file):
    (chunk,) = read(write_file('{"city": "New\\u00a0York", "y": "not\\u202fok"}\n'))
    assert (chunk.features["city"][0], chunk.labels[0]) == ("New York", "not ok")


@pytest.mark.parametrize(("first_line", "message"), [("# export", "line 1: invalid JSON"), ("[", "for an array")])
def test_text_above_json_rows_raises_a_json_error(write_file, first_line, message):
    with pytest.raises(InputError, match=message):
        read(write_file(first_line + '\n{"x": 1, "y": "p"}\n'))


def test_an_error_cell_is_reported_unless_it_means_missing(write_file, collect_rows):
    def write_error_cell(error):
        with xlsxwriter.Workbook(buffer := io.BytesIO()) as workbook:
            sheet = workbook.add_worksheet()
            for row_index, row in enumerate([["x", "label"], [1.5, "a"], [None, "b"]]):
                sheet.write_row(row_index, 0, row)
            sheet.write_formula("A3", "=1/0", value=error)
        return write_file(buffer.getvalue())

    assert collect_rows(read(write_error_cell("#N/A"))) == [(1.5, "a"), (None, "b")]
    with pytest.raises(InputError, match="row 3, column 'x': '#DIV/0!'"):
        list(read(write_error_cell("#DIV/0!")))
