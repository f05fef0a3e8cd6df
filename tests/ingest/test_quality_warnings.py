from collections import Counter

from icuflow.cleaning.cleaner import RowCounts
from icuflow.ingest.coverage import COVERAGE_SCHEMA
from icuflow.ingest.quality import build_quality_table
from icuflow.ingest.quality_warnings import list_quality_warnings
from tests.sources.exports import make_event_row, make_stay_row, write_export
from tests.sources.reading import read_source


def compute_warnings(directory, stays=None, events=None, missing=None, timeline_counts=None):
    result = read_source("table", write_export(directory, stays, events))
    quality = build_quality_table(
        result.normalized_stays, {"events": result.row_counts}, timeline_counts or RowCounts(read=1), missing or {}
    )
    return list_quality_warnings(quality, COVERAGE_SCHEMA.empty_table())


def test_clean_records_give_no_warning(tmp_path):
    assert compute_warnings(tmp_path) == []


def test_dropped_stays_unknown_units_and_missing_tables_give_warnings(tmp_path):
    events = [make_event_row(), make_event_row("lactate", 2, unit="furlongs")]
    assert compute_warnings(
        tmp_path, [make_stay_row(), make_stay_row("b", 9, 1)], events, {"labs": ["ph", "pao2"]}
    ) == [
        "There is no table 'labs', so the lake lacks ph, pao2.",
        "Of 2 stays, 1 were kept (discharged before admission: 1).",
        "Values in unknown units were dropped: lactate in furlongs (1).",
    ]


def test_unknown_unit_warning_says_that_drug_rates_are_kept(tmp_path):
    (warning,) = compute_warnings(tmp_path, events=[make_event_row("norepinephrine", 5, unit="mL/h")])
    assert warning.endswith("in mL/h (1). Drug rates among them count as running at an unknown dose.")


def test_mostly_unmatched_events_give_warnings(tmp_path):
    timeline_counts = RowCounts(read=10, dropped=Counter({"outside the stay": 9}))
    id_warning, time_warning = compute_warnings(
        tmp_path, events=[make_event_row(stay_id="z")], timeline_counts=timeline_counts
    )
    assert "stay not among the stays: 1" in id_warning
    assert "Check the times" in time_warning
