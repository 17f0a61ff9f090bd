import csv
import gzip
import io
import random

import polars as pl
import pytest

from driftline.errors import InputError, SettingError
from driftline.io import read

CANONICAL_CSV = "size,rate,proto,label\n1200,1.5,tcp,ok\n13,,udp,007\n7,-0.25,tcp,\n"
ROWS = [(1200.0, 1.5, "tcp", "ok"), (13.0, None, "udp", "007"), (7.0, -0.25, "tcp", None)]
LONG_CSV = "x,y,label\n" + "1.5,2,a\n" * 1500  # longer than the sample

VARIANTS = {
    "clean": CANONICAL_CSV,
    "gzip": gzip.compress(CANONICAL_CSV.encode()),
    "bom and crlf": "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
    "cr": CANONICAL_CSV.replace("\n", "\r"),
    "no last line end": CANONICAL_CSV[:-1],
    "tabs": CANONICAL_CSV.replace(",", "\t"),
    "decimal commas": CANONICAL_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CANONICAL_CSV.replace("1200", '"1,200"'),
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "spaces around quotes": CANONICAL_CSV.replace("tcp", ' "tcp" '),
    "empty rows": CANONICAL_CSV.replace("\n", "\n\n,,,\n  \n"),
    "title": "Flows, by day\n\n" + CANONICAL_CSV,
    "padded title": "Flows,,,\nExported,2024-01-31,,\n,,,\n" + CANONICAL_CSV,
    "trailing separators": CANONICAL_CSV.replace("\n", ",\n"),
    "NA": CANONICAL_CSV.replace("13,", "13,NA"),
    "NaN": CANONICAL_CSV.replace("13,", "13,NaN"),
    "question marks": CANONICAL_CSV.replace("13,", "13,?").replace("tcp,\n", "tcp,?\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_dialect_variant_yields_the_same_rows(write_file, collect_rows, variant):
    stream = read(write_file(VARIANTS[variant]))
    assert stream.roles == {"size": "numeric", "rate": "numeric", "proto": "nominal", "label": "target"}
    assert collect_rows(stream) == ROWS
    assert collect_rows(stream) == ROWS  # a second pass
    assert next(iter(stream)).features.dtypes == [pl.Float64, pl.Float64, pl.String]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG_CSV + "1,abc,a\n", r"line 1502, column 'y': 'abc' is not a finite number.*nominal=\['y'\]"),
        (LONG_CSV + "1,inf,a\n", r"line 1502, column 'y': 'inf' is not a finite"),
        (LONG_CSV + "1,2\n", r"line 1502, column 'label': the row has 2 cells"),
        (LONG_CSV + "1,2,3,a\n", r"line 1502.*the row has 4 cells"),
        (LONG_CSV + "1,2,3,\n", r"line 1502.*the row has 4 cells"),
        (LONG_CSV + '1,2,"a\n3,4,b\n', r"line 1502: a quoted cell is not closed"),
        (LONG_CSV.encode() + b"1,2,caf\xe9\n", r"line 1502: byte 0xe9.*encoding='cp1252'"),
        (LONG_CSV + "Total,3000,\n", r"line 1502, column 'x'.*totals"),
        ("who,x,label\nann,1,a\nbob,2,b\nTotal,3,\n", r"line 4, column 'who'.*totals"),
        ("x,label\n1,a\noops,b\n3,a\n", r"line 3, column 'x': 'oops'"),
        ("x,label\n$1,a\n$2,b\n", r"line 2, column 'x': '\$1'"),
        ('x,label\n"1,234",a\n', r"line 2, column 'x'.*Set decimal"),
        ("x;label\n1.234;a\n", r"line 2, column 'x'.*Set decimal"),
        ("x,x,label\n1,2,a\n", "column 'x': the name is duplicated"),
        ("oops,1,2,a\n1,2,3,a\n", "line 1.*header=False"),
        ("x y label\n1 2 a\n", "separator=';'"),
        ("id,label\n1,a\n2,b\n", "no feature column"),
        ("x,label\n", "no rows"),
        ("", "the input is empty"),
        (b"\0\1\2\0" * 50, "binary"),
        (gzip.compress(LONG_CSV.encode())[:-20], "truncated"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_invalid_csv_error_names_the_location_and_the_fix(write_file, content, message):
    with pytest.raises(InputError, match=r"rows\.csv.*" + message):
        list(read(write_file(content)))


def test_options_resolve_ambiguous_input(write_file, collect_rows):
    assert collect_rows(read(write_file("x label\n1 é\n".encode("utf-16")), encoding="utf-16", separator=" ")) == [
        (1.0, "é")
    ]
    assert collect_rows(read(write_file("x;label\n1.234;a\n"), decimal=",")) == [(1234.0, "a")]
    assert collect_rows(read(write_file("2020,2021\n1,0\n"), header=True)) == [(1.0, "0")]
    with pytest.raises(SettingError, match="encoding must be"):
        read(write_file(CANONICAL_CSV), encoding="klingon")


def test_headerless_files_keep_their_first_row(write_file, collect_rows):
    stream = read(write_file("1,?,?,a\n2,3,tcp,b\n"))
    assert list(stream.roles) == ["c1", "c2", "c3", "c4"]
    assert collect_rows(stream) == [(1.0, None, None, "a"), (2.0, 3.0, "tcp", "b")]
    assert len(collect_rows(read(write_file("red,yes\nblue,no\nred,yes\n")))) == 3
    assert collect_rows(read(write_file("colour,ripe\nblue,no\nred,yes\n"))) == [("blue", "no"), ("red", "yes")]


def test_text_with_a_zlib_prefix_is_read_as_text(write_file, collect_rows):
    assert collect_rows(read(write_file("f,label\nx^2,a\n"))) == [("x^2", "a")]


@pytest.mark.parametrize("seed", range(25))
def test_random_tables_round_trip_across_dialects_and_block_boundaries(write_file, collect_rows, small_blocks, seed):
    rng = random.Random(seed)
    words = ["tcp", "udp", "é", "NA", *rng.sample(["a,b", "a;b", 'say "hi"', "two\nlines", "it's"], 2)]
    rows = [
        (
            rng.choice([None, float(rng.randrange(-99, 99)), rng.uniform(-1e3, 1e3)]),
            rng.choice([*words, None]),
            rng.random(),
            rng.choice([*words, None]),
        )
        for _ in range(80)
    ]
    separator, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    decimal, missing = rng.choice(".,"), rng.choice(["", "?"])
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow(["a", "b", "c", "label"])
    for row in rows:
        writer.writerow(missing if cell is None else str(cell).replace(".", decimal) for cell in row)
        if rng.random() < 0.05:
            writer.writerow([""] * rng.choice([0, 4]))
    assert collect_rows(read(write_file(text.getvalue()))) == rows


def test_corrupt_files_raise_only_input_errors(write_file):
    rng = random.Random(0)
    arff = "@relation r\n@attribute x real\n@attribute 'c' {a,b}\n@data\n1,a\n2,'b'\n"
    for _ in range(400):
        data = bytearray(rng.choice([CANONICAL_CSV, arff]).encode())
        for _ in range(rng.randint(1, 4)):
            index = rng.randrange(len(data))
            data[index : index + rng.randrange(4)] = bytes([rng.choice(b",;\"'\n\r\0\xff {%?\\")])
        try:
            assert sum(map(len, read(write_file(bytes(data))))) >= 1
        except InputError as error:
            assert "rows.csv" in str(error)
