"""A label of 0 requires that the survival was observed."""

import polars as pl
import pytest

from icuflow.labels.lost_stays import find_lost_stays
from tests import builders
from tests.labels.labelling import compute_labels, count_quality, get_extract_hour, ingest_tables, make_vital_signs
from tests.sources.exports import format_hour, make_event_row, make_stay_row

YEAR_HOURS = 366 * 24
OPEN_STAYS = [make_stay_row(f"open-{index}", 0, None) for index in range(5)]
OPEN_EVENTS = [row for stay in OPEN_STAYS for row in make_vital_signs(stay["stay_id"], 0, 24)]
CLOSED_STAY = make_stay_row("closed", 0, 20)


@pytest.mark.parametrize(
    ("stay_columns", "events"),
    [
        ({"discharge_time": format_hour(20 + YEAR_HOURS)}, []),
        ({"hospital_discharge_time": format_hour(20 + 31 * 24)}, []),
        ({"death_time": format_hour(20 + YEAR_HOURS), "died": 1}, []),
        ({"updated_time": "2204-01-01 20:00"}, []),
        ({"observed_until": format_hour(YEAR_HOURS)}, []),
        ({"admit_time": format_hour(YEAR_HOURS), "discharge_time": None}, []),
        ({"admit_time": format_hour(18 * YEAR_HOURS), "discharge_time": format_hour(18 * YEAR_HOURS + 20)}, []),
        ({}, [make_event_row(hour=YEAR_HOURS, stay_id="open-0"), make_event_row(hour=YEAR_HOURS, stay_id="open-1")]),
        ({}, [make_event_row("lactate", 2, 3, "closed", known_time=format_hour(31 * 24))]),
    ],
)
def test_an_outlying_time_does_not_move_the_extract_time(tmp_path, stay_columns, events):
    tables = {"stays": [*OPEN_STAYS, CLOSED_STAY | stay_columns], "events": OPEN_EVENTS + events}
    lake = ingest_tables(tmp_path, tables)
    assert get_extract_hour(lake) == 24
    assert lake.read("stays").num_rows == 6
    assert count_quality(lake, "outlying time") == (0 if "observed_until" in stay_columns else len(events) or 1)


def test_several_ended_stays_without_events_move_the_extract_time_past_an_open_stay(tmp_path):
    ended_stays = [make_stay_row("a", 3000, 3048), make_stay_row("b", 3100, 3148)]
    lake = ingest_tables(tmp_path, {"stays": [*OPEN_STAYS, *ended_stays], "events": OPEN_EVENTS})
    assert get_extract_hour(lake) == 3148
    assert set(compute_labels(lake).drop_nulls("label_24h")["stay_id"]) == {"a", "b"}


def test_an_appended_outlier_gives_no_survival_and_later_records_still_move_the_extract_time(tmp_path):
    ingest_tables(tmp_path, {"stays": OPEN_STAYS, "events": OPEN_EVENTS})
    outliers = {
        "stays": [make_stay_row("closed", 0, YEAR_HOURS)],
        "events": [make_event_row(hour=YEAR_HOURS, stay_id="open-0")],
    }
    lake = ingest_tables(tmp_path, outliers, append=True)
    assert (get_extract_hour(lake), count_quality(lake, "outlying time")) == (24, 2)
    assert compute_labels(lake)["label_24h"].to_list() == [None] * 6
    after_outage = {"stays": [make_stay_row("new", 1000, None)], "events": [make_event_row(hour=1001, stay_id="new")]}
    lake = ingest_tables(tmp_path, after_outage, append=True)
    assert (get_extract_hour(lake), count_quality(lake, "lost to follow-up")) == (1001, 6)
    assert compute_labels(lake)["label_24h"].count() == 0


def test_a_fixed_observation_window_does_not_extend_past_the_records_of_an_open_stay(tmp_path):
    stays = [make_stay_row("ended", -100, -60), make_stay_row("a", 0, None)]
    tables = {"stays": stays, "events": make_vital_signs("a", 0, 12)}
    assert get_extract_hour(ingest_tables(tmp_path, tables, mapping={"stays": {"observed_for": "48h"}})) == 12


@pytest.fixture(scope="module")
def lake_with_lost_stays(tmp_path_factory):
    """299 ended stays over 90 days, and four that lack an end. One of those has an event with a mistyped date."""
    ended_stays = [make_stay_row(f"s{index}", 7 * index, 7 * index + 74) for index in range(299)]
    stays = [
        *(stay | {"hospital_discharge_time": stay["discharge_time"]} for stay in ended_stays),
        make_stay_row("lost", 0, None),
        make_stay_row("mistyped", 0, None),
        make_stay_row("ward", 0, 60),
        make_stay_row("moved", -50, 0, patient_id="p-lost"),
    ]
    events = [make_event_row(hour=7 * index, stay_id=f"s{index}") for index in range(299)]
    events += [*make_vital_signs("lost", 0, 120), *make_vital_signs("mistyped", 0, 120)]
    events += [make_event_row(hour=2150, stay_id="mistyped"), make_event_row("dialysis", 1, 1, "s0")]
    return ingest_tables(tmp_path_factory.mktemp("lost"), {"stays": stays, "events": events})


@pytest.mark.parametrize("outcome_event", ["hospital_death", "icu_death", "dialysis"])
def test_a_stay_lost_to_follow_up_has_no_label_after_its_last_record(lake_with_lost_stays, outcome_event):
    labels = compute_labels(lake_with_lost_stays, ["24h", "stay"], event=outcome_event)
    for stay_id in ("lost", "mistyped"):
        assert labels.filter(stay_id=stay_id)["label_24h"].to_list() == [0] * 4 + [None] * 86
        assert labels.filter(stay_id=stay_id)["label_stay"].count() == 0
    # A lost stay is not open, so it does not censor the stays that ended just before the extract time.
    assert labels.filter(pl.col("stay_id").str.contains(r"^s\d"))["label_24h"].null_count() == 0


def test_a_survival_flag_does_not_apply_past_the_records_of_a_stay_without_an_end():
    """As in MIMIC, whose flag is never empty. A declared end of observation, as in PhysioNet 2012, is an end."""
    stays = builders.make_stays({"discharge_time": None}, {"discharge_time": None, "observed_until": 200})
    rows = builders.make_rows([builders.make_event("heart_rate", 5, 80)], stays).append_column("part", [[0, 0]])
    lost_times = find_lost_stays(rows, builders.to_timestamp(1000), lambda columns, _: rows.select(columns))
    assert lost_times == {"s0": builders.to_timestamp(5)}


def test_a_missing_hospital_discharge_is_lost_with_the_patients_last_record(lake_with_lost_stays):
    labels = compute_labels(lake_with_lost_stays, ["24h", "7d"])
    assert labels.filter(stay_id="ward")["label_24h"].to_list() == [0, None]
    assert labels.filter(stay_id="moved").select("label_24h", "label_7d").rows() == [(0, None), (0, None)]
    assert count_quality(lake_with_lost_stays, "lost to follow-up") == 4
