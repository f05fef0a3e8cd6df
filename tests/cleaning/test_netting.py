import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.cleaning import netting
from icuflow.cleaning.cleaner import IMPLAUSIBLE, EventCleaner
from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.concepts.dictionary import load_dictionary
from tests.sources.published import (
    get_timeline,
    make_meds_stay,
    to_datetime,
    write_csv,
    write_meds_events,
    write_mimic_iii,
)
from tests.sources.reading import read_source

IRRIGANT, MIXED, FOLEY, VOID = 227488, 227489, 226559, 226560
HOUR = 3_600_000_000
DICTIONARY = load_dictionary()
OUTPUT_CODES = load_code_maps("mimic-iv")["outputevents"]


def compute_net_amounts(rows, codes=OUTPUT_CODES, dictionary=DICTIONARY):
    """Clean and net `rows`. Each is a code, a value, an hour, and optionally a known hour and a result id."""
    schema = {"code": pl.String, "value": pl.Float64, "time": pl.Int64, "known": pl.Int64, "result": pl.String}
    frame = pl.DataFrame([(str(row[0]), *row[1:], None, None)[:5] for row in rows], schema, orient="row")
    frame = frame.with_columns(pl.col("time", "known") * HOUR, stay_id=pl.lit("a"))
    return netting.net_amounts(EventCleaner(codes, dictionary).clean_rows(frame).events, codes, dictionary)


def get_visible_values(netted, hour=1000):
    """Return the (hour, value) pairs that are visible at `hour`."""
    events = netted.events.with_columns(known=pl.max_horizontal("known", "time")).filter(pl.col("known") <= hour * HOUR)
    current = events.sort("known").filter(pl.col("result").is_null() | pl.col("result").is_last_distinct())
    return sorted(current.drop_nans("value").select(pl.col("time") // HOUR, "value").rows())


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(IRRIGANT, 3000, 1), (MIXED, 3200, 2)], [(2, 200)]),
        ([(IRRIGANT, 3000, 1), (FOLEY, 3200, 2)], [(2, 200)]),
        ([(IRRIGANT, 6000, 1), (MIXED, 6300, 1), (FOLEY, 50, 1)], [(1, 50), (1, 300)]),
        ([(IRRIGANT, 3000, 1), (MIXED, 1300, 2), (MIXED, 1800, 3)], [(3, 100)]),
        ([(IRRIGANT, 3000, 1), (IRRIGANT, 3000, 2), (MIXED, 6400, 3)], [(3, 400)]),
        ([(IRRIGANT, 3000, 1), (IRRIGANT, 3000, 1), (MIXED, 3200, 2)], [(2, 200)]),  # a repeated row
        ([(IRRIGANT, 3000, 1), (MIXED, 3000, 2), (MIXED, 1500, 3)], [(2, 0)]),
        ([(IRRIGANT, 0, 1), (MIXED, 150, 1)], [(1, 150)]),
        ([(MIXED, 3200, 1), (IRRIGANT, 3000, 2)], []),
        ([(FOLEY, 80, 1), (IRRIGANT, 3000, 2)], [(1, 80)]),
        ([(IRRIGANT, 3000, 1), (FOLEY, 80, 14), (MIXED, 3200, 15)], [(14, 80)]),  # after DEDUCTION_WINDOW
        ([(IRRIGANT, 300, 1, 1, "x"), (MIXED, 3200, 2), (IRRIGANT, 3000, 1, 5, "x")], [(2, 200)]),  # a correction
    ],
)
def test_irrigant_is_deducted_from_later_output(rows, expected):
    assert get_visible_values(compute_net_amounts(rows)) == expected


def test_irrigant_stored_late_revises_the_output_from_its_known_time():
    netted = compute_net_amounts([(IRRIGANT, 300, 1, 5), (FOLEY, 500, 2, 2)])
    assert [get_visible_values(netted, hour) for hour in (4, 5)] == [[(2, 500)], [(2, 200)]]


def test_every_row_without_an_event_is_counted():
    rows = [(IRRIGANT, 3000, 1), (MIXED, 1000, 2), (MIXED, 9000, 3), (FOLEY, -5, 30), (FOLEY, 9, 31), (FOLEY, 9, 31)]
    row_counts = compute_net_amounts(rows).row_counts
    assert row_counts.dropped == {netting.NETTED: 1, netting.NET_UNKNOWN: 1, IMPLAUSIBLE: 2, netting.DUPLICATE: 1}
    assert (row_counts.added, row_counts.implausible) == (0, {"urine_output": 2})


def test_a_signed_concept_is_summed_at_equal_times():
    rules = {"in": {"concept": "base_excess", "net": True}, "out": {"concept": "base_excess", "net": True, "scale": -1}}
    netted = compute_net_amounts([("in", 2, 1), ("out", 5, 1), ("in", 4, 2)], CodeMap.parse({"codes": rules}, "test"))
    assert get_visible_values(netted) == [(1, -3), (2, 4)]


ROW_STRATEGY = st.tuples(
    st.sampled_from([IRRIGANT, MIXED, FOLEY]), st.sampled_from([0, 200, 3000]), st.integers(0, 20), st.integers(0, 20)
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(ROW_STRATEGY, min_size=1, max_size=8), st.integers(0, 20))
def test_rows_known_later_do_not_change_a_visible_value(rows, hour):
    known_rows = [row for row in rows if max(row[2:]) <= hour]
    assert get_visible_values(compute_net_amounts(rows), hour) == get_visible_values(
        compute_net_amounts(known_rows), hour
    )


def test_mimic_iii_deducts_irrigant_from_a_later_row(tmp_path):
    write_mimic_iii(tmp_path)
    rows = [
        (1, 100, item, to_datetime(minute), value) for item, minute, value in [(IRRIGANT, 60, 3000), (MIXED, 120, 3200)]
    ]
    write_csv(tmp_path, "OUTPUTEVENTS", "SUBJECT_ID ICUSTAY_ID ITEMID CHARTTIME VALUE", rows)
    assert get_timeline(read_source("mimic-iii", tmp_path), "urine_output") == [(120, 200)]


def test_meds_deducts_irrigant_from_catheter_output_only(tmp_path):
    rows = [(60, IRRIGANT, 3000), (90, VOID, 70), (120, MIXED, 3200)]
    outputs = [(to_datetime(minute), f"SUBJECT_FLUID_OUTPUT//{item}//mL", value) for minute, item, value in rows]
    write_meds_events(tmp_path, make_meds_stay() + outputs)
    assert get_timeline(read_source("meds", tmp_path), "urine_output") == [(90, 70), (120, 200)]
