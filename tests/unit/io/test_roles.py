import numpy as np
import pytest

from driftline.errors import InputError
from driftline.io import read

TABLE = "Id,when,port,x,label\n7,2024-01-31,80,1,a\n9,2024-02-01,443,2,b\n"
NOON = 1706702400.0  # 2024-01-31 12:00 UTC


def test_dates_and_row_ids_are_ignored_with_a_notice(write_file):
    stream = read(write_file(TABLE))
    assert list(stream.roles.values()) == ["ignored", "ignored", "numeric", "numeric", "target"]
    assert "'Id' looks like a row id" in stream.notices[0]
    assert "'when' contains dates" in stream.notices[1]
    assert read(write_file(TABLE), nominal=["when"]).roles["when"] == "nominal"


def test_a_row_counter_is_ignored_but_a_sorted_measurement_is_not(write_file):
    stream = read(write_file(",age,label\n" + "".join(f"{row},{row + 18},a\n" for row in range(200))))
    assert stream.roles == {"c1": "ignored", "age": "numeric", "label": "target"}


def test_column_options_are_case_insensitive(write_file):
    (chunk,) = read(write_file(TABLE), target="X", id="ID", ignore="label", nominal=["Port"])
    assert chunk.features.to_dict(as_series=False) == {"port": ["80", "443"]}
    assert chunk.labels.to_list() == ["1", "2"]
    assert chunk.ids.to_list() == ["7", "9"]
    assert len(chunk) == 2
    with pytest.raises(InputError, match=r"no column 'lable' for target\. Did you mean 'label'"):
        read(write_file(TABLE), target="lable")


def test_saved_kinds_override_detection(write_file):
    (chunk,) = read(write_file("ID,port\n1,80\n2,443\n"), kinds={"id": "numeric", "port": "nominal"}, labelled=False)
    assert chunk.features.to_dict(as_series=False) == {"id": [1.0, 2.0], "port": ["80", "443"]}
    assert chunk.labels is None


def test_a_column_that_starts_empty_takes_the_kind_of_its_first_value(write_file, collect_rows):
    stream = read(write_file("x,late,never,label\n" + "1,,,a\n" * 1200 + "2.5,tcp,,b\n"))
    assert stream.roles == {"x": "numeric", "late": "nominal", "never": "ignored", "label": "target"}
    assert collect_rows(stream)[-1] == (2.5, "tcp", "b")


@pytest.mark.parametrize(
    "time_text",
    [
        "2024-01-31T12:00:00Z",
        "2024-01-31T13:00:00.000+01:00",
        "2024/01/31 12:00",
        "31.01.2024 12:00:00",
        "1/31/24 12:00 PM",
        "31 Jan 2024 12:00",
        '"January 31, 2024 12:00"',
        "1706702400",
        "1706702400000",
    ],
)
def test_times_are_converted_to_epoch_seconds(write_file, time_text):
    path = write_file(f"x,label,t,known\n1,a,{time_text},\n2,b,{time_text},{time_text}\n")
    (chunk,) = read(path, time="t", label_time="known")
    assert chunk.labels.to_list() == ["a", "b"]
    np.testing.assert_array_equal(chunk.times, [NOON, NOON])
    np.testing.assert_array_equal(chunk.label_times, [np.nan, NOON])


def test_an_ambiguous_or_missing_time_is_reported(write_file):
    path = write_file("t,x,label\n01/02/2024 12:00,1,a\n")
    with pytest.raises(InputError, match=r"line 2, column 't'.*date_order"):
        list(read(path, time="t"))
    assert next(iter(read(path, time="t", date_order="dmy"))).times[0] == NOON + 86400
    with pytest.raises(InputError, match="line 3, column 't': the time is missing"):
        list(read(write_file("t,x,label\n5,1,a\n,2,b\n"), time="t"))


def test_spreadsheet_serial_dates_are_ignored_or_raise_a_notice(write_file):
    path = write_file("date,x,label\n45306,1,a\n45307,2,b\n")
    assert read(path).roles["date"] == "ignored"
    assert "parsed as seconds" in read(path, time="date").notices[0]


def test_notices_have_a_kind_and_a_column(write_file):
    stream = read(write_file("Id;proto;x;label\n7;tcp;1,5;a\n9;TCP;2,5;b\n"))
    records = [(notice.kind, notice.column) for notice in stream.notice_records]
    assert records == [("layout", None), ("ignored_column", "Id"), ("case_variants", "proto")]
    assert stream.notices == [notice.message for notice in stream.notice_records]


def test_include_all_columns_excludes_only_explicitly_ignored_columns(write_file):
    stream = read(write_file(TABLE), ignore="port")
    included = stream.include_all_columns()
    assert next(iter(included)).features.columns == ["Id", "when", "x", "label"]
    assert included.notices == []
    assert stream.roles["Id"] == "ignored"
    assert len(stream.notices) == 2
