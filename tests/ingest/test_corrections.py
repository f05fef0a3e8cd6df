"""A later increment corrects an earlier one, and an earlier one that is sent again undoes nothing."""

import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.inference.watcher import DirectoryWatcher
from icuflow.stages.maintenance import forget
from tests.builders import list_events
from tests.labels.labelling import count_quality, ingest_tables
from tests.released.archives import extract_archive
from tests.sources.exports import as_frame, format_hour, make_event_row, make_stay_row


def make_lactate(value, hour=2, **columns):
    return make_event_row("lactate", value, hour, event_id="result") | columns


def get_lactates(lake):
    """Return the hour, known hour and value of each lactate that no later version replaced."""
    events = (event for event in list_events(lake.read("timelines")) if event["concept"] == "lactate")
    return [(event["hour"], event["known_hour"], event["value"]) for event in events if event["revised_hour"] is None]


BY_PATIENT = {"patient_id": "p-a", "time": format_hour(2), "concept": "lactate", "event_id": "result"}


@pytest.mark.parametrize(
    ("original", "correction", "expected"),
    [
        (make_lactate(21), make_lactate(2.1), [(2, 2, 2.1)]),
        (make_lactate(2.1), make_lactate(21), [(2, 2, 21)]),
        (make_lactate(21), make_lactate(2.1, 1), [(1, 2, 2.1)]),
        (make_lactate(21), make_lactate(2.1, 20), [(20, 20, 2.1)]),
        (make_lactate(21, known_time=format_hour(5)), make_lactate(2.1), [(2, 5, 2.1)]),
        (make_lactate(21, known_time=format_hour(5)), make_lactate(2.1, known_time=format_hour(5)), [(2, 5, 2.1)]),
        (make_lactate(999), make_lactate(9.9), [(2, 2, 9.9)]),
        (BY_PATIENT | {"value": 21}, BY_PATIENT | {"value": 2.1}, [(2, 2, 2.1)]),
    ],
)
def test_later_append_replaces_the_result_with_its_event_id(tmp_path, original, correction, expected):
    ingest_tables(tmp_path, {"stays": [make_stay_row()], "events": [original]})
    lake = ingest_tables(tmp_path, {"events": [correction]}, append=True)
    assert get_lactates(lake) == expected
    assert count_quality(lake, "replaced by a correction") == 1


def test_correction_replaces_an_unmatched_event_and_is_erased_with_its_patient(tmp_path):
    ingest_tables(tmp_path, {"stays": [make_stay_row("other")], "events": [make_lactate(21)]})
    ingest_tables(tmp_path, {"events": [make_lactate(2.1)]}, append=True)
    lake = ingest_tables(tmp_path, {"stays": [make_stay_row()]}, append=True)
    assert get_lactates(lake) == [(2, 2, 2.1)]
    forget(["p-a"], lake)
    assert lake.read("replaced_events").num_rows == 0


def test_a_repeated_increment_does_not_undo_a_correction(tmp_path):
    ingest_tables(tmp_path, {"stays": [make_stay_row()], "events": [make_lactate(21)]})
    manifest = ingest_tables(tmp_path, {"events": [make_lactate(2.1)]}, append=True).manifest
    with pytest.raises(IcuflowError, match=r"sent before.*known_time"):
        ingest_tables(tmp_path, {"events": [make_lactate(21)]}, append=True)
    assert ingest_tables(tmp_path, {"events": [make_lactate(2.1)]}, append=True).manifest == manifest
    lake = ingest_tables(tmp_path, {"events": [make_lactate(21, known_time=format_hour(9))]}, append=True)
    assert get_lactates(lake) == [(2, 9, 21)]


def test_tied_versions_are_excluded_until_an_append_resolves_them(tmp_path):
    lake = ingest_tables(tmp_path, {"stays": [make_stay_row()], "events": [make_lactate(21), make_lactate(2.1)]})
    assert (get_lactates(lake), count_quality(lake, "none counts")) == ([], 1)
    assert get_lactates(ingest_tables(tmp_path, {"events": [make_lactate(2.1)]}, append=True)) == [(2, 2, 2.1)]


def test_an_older_table_of_stays_needs_an_updated_time_to_replace_a_later_one(tmp_path):
    old_stays = [make_stay_row("a", 0, None), make_stay_row("b")]
    ingest_tables(tmp_path, {"stays": old_stays, "events": [make_event_row()]})
    manifest = ingest_tables(
        tmp_path, {"stays": [make_stay_row("a", death_time=format_hour(48))]}, append=True
    ).manifest
    for stays in (old_stays, old_stays[::-1], [*old_stays, make_stay_row("c")]):
        with pytest.raises(IcuflowError, match="updated_time"):
            ingest_tables(tmp_path, {"stays": stays}, append=True)
    assert icuflow.open_lake(tmp_path / "lake").manifest == manifest
    lake = ingest_tables(tmp_path, {"stays": [old_stays[0] | {"updated_time": format_hour(50)}]}, append=True)
    assert lake.read("stays")["died"].to_pylist() == [None, False]


def test_a_watcher_applies_a_correction_and_reports_an_outdated_table(tmp_path, capsys):
    lake = icuflow.open_lake(extract_archive("deltalake", tmp_path / "lake"))
    model_uri = str(extract_archive("models", tmp_path / "models") / "logistic")
    (input_directory := tmp_path / "inbox").mkdir()
    watcher = DirectoryWatcher(model_uri, lake, input_directory, latest=True)
    admit_time = pl.DataFrame(lake.read("stays")).filter(stay_id="stay-98")["admit_time"].item().replace(tzinfo=None)
    open_stay = make_stay_row("new", 0, None) | {"admit_time": admit_time}
    lactate = make_lactate(21, stay_id="new", time=admit_time)
    deliveries = [
        ("stays", open_stay),
        ("events", lactate),
        ("events", lactate | {"value": 2.1}),
        ("stays", open_stay | {"death_time": admit_time, "discharge_time": admit_time}),
        ("stays", open_stay),
    ]
    for index, (table, row) in enumerate(deliveries):
        as_frame([row]).write_csv(input_directory / f"{table}-{index}.csv")
    for _ in range(2):
        watcher.poll_directory()
    timeline = pl.DataFrame(lake.read("timelines")).filter(stay_id="new")
    assert (timeline["values"].item().to_list(), timeline["died"].item()) == ([2.1], True)
    assert "stays-4.csv was not appended. This table of stays was sent before" in capsys.readouterr().err
