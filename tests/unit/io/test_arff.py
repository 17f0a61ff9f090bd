import pytest

from driftline.errors import InputError
from driftline.io import read

HEADER = """% A comment
@RELATION 'flows '

@attribute 'byte count' REAL
@attribute port{80,
   443}
@attribute note string
@attribute class {ok, 'not ok'}

@data
"""


def test_moa_rows_with_trailing_commas_are_read(write_file, collect_rows):
    stream = read(write_file(HEADER + "\n1.5,80,a,ok,\n?,443,?,?,\n\n", "flows.arff"))
    assert stream.roles == {"byte count": "numeric", "port": "nominal", "note": "nominal", "class": "target"}
    assert collect_rows(stream) == [(1.5, "80", "a", "ok"), (None, "443", None, None)]


def test_quotes_escapes_and_comments_are_parsed(write_file, collect_rows):
    rows = "1, 80, 'it\\'s, 5%', 'not ok' % why\n% it's a comment\n2,443,\"b\",ok\n"
    assert collect_rows(read(write_file(HEADER + rows))) == [(1.0, "80", "it's, 5%", "not ok"), (2.0, "443", "b", "ok")]


def test_sparse_rows_and_weights_are_parsed(write_file, collect_rows):
    stream = read(
        write_file(HEADER + "{0 2, 2 'a, {1}', 3 'not ok'}, {0.5}\n{}\n1 443 b ok {2}\n3,80,'{4}',ok % {5}\n")
    )
    assert collect_rows(stream) == [
        (2, "80", "a, {1}", "not ok"),
        (0, "80", None, "ok"),
        (1, "443", "b", "ok"),
        (3, "80", "{4}", "ok"),
    ]
    assert next(iter(stream)).weights.tolist() == [0.5, 1, 2, 1]


def test_times_follow_the_declared_format(write_file):
    content = HEADER.replace("string", "date \"dd/MM/yy'T'HHmm\"") + "1,80,02/01/70T0001,ok\n"
    assert next(iter(read(write_file(content), time="note"))).times.tolist() == [86_460]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,80,a,ok\nx,80,a,ok\n", "line 12, column 'byte count'"),
        (HEADER + "1,80,a\n", "line 11, column 'class'"),
        (HEADER + "{0 1,4 ok}\n", "line 11: the index must be in \\[0, 3\\]; got 4"),
        (HEADER + "{0 1,0 2}\n", "line 11, column 'byte count'.*duplicated"),
        (HEADER + "{0 1,3 ok\n", "line 11: the sparse row"),
        (HEADER + "1,80,a,ok,{-1}\n", "line 11: the row's weight"),
        (HEADER.replace("string", "relational"), "line 7, column 'note'.*relational"),
        (HEADER.replace("@data", ""), "no @data"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_arff_error_names_the_location(write_file, content, message):
    with pytest.raises(InputError, match=message):
        list(read(write_file(content)))
