"""Parsing columns of times."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastmu2v
from fastmu2v.data.entities import NO_TIME
from fastmu2v.errors import InputError, SettingError
from fastmu2v.readers.times import read_times
from tests.tables import expect_error

TIMESTAMP = datetime(2024, 3, 25, 14, 30, tzinfo=UTC)
UNIX_SECONDS = int(TIMESTAMP.timestamp())


def parse_times(cells, time_format=None):
    return read_times(pa.array(cells), time_format, "the column")[0].tolist()


@pytest.mark.parametrize(
    "cell",
    [
        *(UNIX_SECONDS * 1000**power for power in range(4)),
        *(
            str(UNIX_SECONDS),
            float(UNIX_SECONDS),
            f"{UNIX_SECONDS}.0",
            202403251430,
            "20240325143000",
        ),
        *(TIMESTAMP, TIMESTAMP.replace(tzinfo=None)),
        *("2024-03-25T14:30:00Z", "2024-03-25 14:30", "2024/03/25 14:30:00", "2024.03.25 14:30"),
        *("2024-03-25T16:30:00+02:00", "2024-03-25T16:30+02:00", "2024-03-25 09:30:00 -0500"),
        *("2024-03-25 14:30:00 UTC", "2024-03-25 2:30 PM", "2024年3月25日 14:30"),
        *("25/03/2024 14:30", "25.03.24 14:30:00", "25-3-2024, 14:30:00.000"),
        *("3/25/2024 2:30 PM", "03/25/24 02:30:00 pm", "25/03/2024 09:30:00 -0500"),
        *("25 Mar 2024 14:30", "March 25, 2024 2:30 PM", "Mon, 25 Mar 2024 14:30:00 GMT"),
    ],
)
def test_read_times_parses_timestamp_formats(cell):
    assert parse_times([cell, None]) == [UNIX_SECONDS * 1000, NO_TIME]


@pytest.mark.parametrize("cell", [date(2024, 3, 25), 20240325, "2024-03-25", "25-Mar-24"])
def test_read_times_parses_date_formats(cell):
    assert parse_times([cell]) == [UNIX_SECONDS // 86400 * 86400_000]


def test_read_times_infers_day_month_order_from_a_later_row():
    assert parse_times(["01/02/2024", "13/02/2024"]) == parse_times(["2024-02-01", "2024-02-13"])
    assert parse_times(["01/02/2024", "02/13/2024"]) == parse_times(["2024-01-02", "2024-02-13"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "Row 2 .*day-first"),
        (["01-02-24"], "day-first"),
        (["13/02/2024", "02/13/2024"], "not a time like the others"),
        (["2024-03-25", "yesterday"], "Row 2 .*'yesterday'"),
        (["2024-03-25", "2024-02-30"], "Row 2"),
        (["14:30"], "--time-format"),
        ([UNIX_SECONDS * 1000, UNIX_SECONDS], "Row 2 .*Use one unit"),
        ([45376.6], "--time-format excel"),
        ([1e300], "thousands of years"),
    ],
)
def test_read_times_rejects_ambiguous_or_invalid_times(cells, message):
    with expect_error(InputError, message):
        parse_times(cells)


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [("01/02/24", "day-first"), ("2/1/24", "month-first"), ("24_32", "%y_%j"), (45323, "excel")],
)
def test_read_times_applies_explicit_format(cell, time_format):
    assert parse_times([cell], time_format) == parse_times(["2024-02-01"])


@pytest.mark.parametrize("time_format", ["dd/mm/yyyy", "%Q"])
def test_read_times_rejects_invalid_format(time_format):
    with expect_error(SettingError, "--time-format"):
        parse_times(["01/02/2024"], time_format)


@settings(max_examples=25)
@given(
    st.lists(st.integers(-(10**9), 10**9), max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"]),
)
def test_read_times_inverts_strftime(offsets, pattern):
    cells = [(TIMESTAMP + timedelta(seconds=offset)).strftime(pattern) for offset in [*offsets, 0]]
    assert parse_times(cells) == [(UNIX_SECONDS + offset) * 1000 for offset in [*offsets, 0]]


@pytest.mark.parametrize(
    ("name", "cells", "hours"),
    [
        ("Time", ["14:30", "09:15"], [14.5, 9.25]),
        ("order_time", ["2:30 PM", None], [14.5, 0]),
        ("time", [time(14, 30), time(9, 15)], [14.5, 9.25]),
        ("time", [12, 340], [0, 0]),  # durations, not times of day
    ],
)
def test_prepare_adds_time_of_day_column_to_dates(name, cells, hours):
    events = {"user": [1, 2], "item": [1, 2], "Order Date": ["25.03.2024"] * 2, name: cells}
    data = fastmu2v.prepare(events)
    midnight = np.datetime64("2024-03-25", "ms").astype(np.int64)
    assert ((data.times - midnight) / 3_600_000).tolist() == hours
    assert (name in data.rules["unused"]) == (not any(hours))


def test_prepare_ignores_time_of_day_in_dropped_rows():
    times_of_day = ["14:30", "99:99", "", "25:61"]
    events = {
        "user": ["a", "", "", ""],
        "item": ["x"] * 4,
        "date": ["2024-03-25"] * 4,
        "time": times_of_day,
    }
    assert fastmu2v.prepare(events).times == np.datetime64("2024-03-25T14:30", "ms").astype(
        np.int64
    )
