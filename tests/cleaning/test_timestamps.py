from datetime import date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.cleaning.timestamps import TimeFormat, parse_instants, parse_offsets
from icuflow.errors import IcuflowError

AFTERNOON = datetime(2024, 2, 1, 14, 30)


def parse_cells(cells, **options):
    return parse_instants(pl.DataFrame({"time": cells}), "time", TimeFormat(**options)).to_list()


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-01 14:30:00",
        " 2024-02-01T14:30 ",
        "2024-02-01 14:30:00.000",
        "2024-02-01T14:30:00Z",
        "2024-02-01 15:30:00+01",
        "2024-02-01T09:00:00.000000-05:30",
        "2024/02/01 14:30",
        "01.02.2024 14:30",
        "1 Feb 2024 14:30:00",
        "01-FEB-2024 14:30",
        "February 1, 2024, 2:30 PM",
        "01FEB2024:14:30:00",
    ],
)
def test_unambiguous_formats_are_parsed(text):
    assert parse_cells([text, "2024-02-01 14:30:00", None, "NULL"]) == [AFTERNOON, AFTERNOON, None, None]


def test_an_ambiguous_date_order_is_rejected_unless_date_order_is_set():
    with pytest.raises(IcuflowError, match="date_order"):
        parse_cells(["01/02/2024 14:30"])
    assert parse_cells(["01/02/2024 14:30"], date_order="day_first") == [AFTERNOON]
    assert parse_cells(["2/1/2024 2:30:00 PM"], date_order="month_first") == [AFTERNOON]
    with pytest.raises(IcuflowError, match="not a valid date"):
        parse_cells(["31/01/2024 14:30"], date_order="month_first")


@pytest.mark.parametrize("cell", ["45323.6", 45323.6, "24-02-01 14:30:00", "01/02/24 14:30", "2024-02-30", "soon"])
def test_an_invalid_or_ambiguous_time_is_rejected(cell):
    with pytest.raises(IcuflowError):
        parse_cells([cell], date_order="day_first")


def test_typed_columns_keep_their_values():
    assert parse_cells([date(2024, 2, 1)]) == [datetime(2024, 2, 1)]
    assert parse_cells(pl.Series([AFTERNOON]).dt.replace_time_zone("Europe/Berlin")) == [AFTERNOON - timedelta(hours=1)]


@pytest.mark.parametrize(("zone", "expected_hours"), [(None, [1.5, 3]), ("America/New_York", [1.5, 2])])
def test_a_clock_change_applies_only_with_a_time_zone(zone, expected_hours):
    start_time, *later_times = parse_cells(
        ["2024-03-10 01:00:00", "2024-03-10 02:30:00", "2024-03-10 04:00:00"], time_zone=zone
    )
    assert [(time - start_time) / timedelta(hours=1) for time in later_times] == expected_hours


@given(st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2300, 1, 1)), min_size=1, max_size=5))
def test_iso_text_round_trips(times):
    assert parse_cells([time.isoformat() for time in times]) == times


def test_offsets_keep_their_sign_and_fraction():
    offsets = parse_offsets(pl.DataFrame({"time": ["-0.5", "0.5", None]}), "time", "hours")
    assert offsets.to_list() == [timedelta(minutes=-30), timedelta(minutes=30), None]
    with pytest.raises(IcuflowError, match="not a number of hours"):
        parse_offsets(pl.DataFrame({"time": ["2024-01-01"]}), "time", "hours")
