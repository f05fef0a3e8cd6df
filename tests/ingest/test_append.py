import polars as pl
import pyarrow as pa
import pytest

from icuflow.errors import IcuflowError
from icuflow.lake.lake import open_lake
from icuflow.stages.ingest import ingest
from icuflow.stages.maintenance import forget
from tests.ingest.increments import write_tables
from tests.sources.exports import format_hour, make_event_row, make_stay_row

OLD_STAY, OPEN_STAY = make_stay_row("old", -9000, -2000), make_stay_row("a", 0, None)
FIRST_INCREMENT = {
    "stays": [OLD_STAY, OPEN_STAY],
    "events": [make_event_row(hour=-3000, stay_id="old"), make_event_row(), make_event_row("ph", 7.3, 31, "b")],
}
SECOND_INCREMENT = {
    "stays": [make_stay_row("a", 0, 30), make_stay_row("b", 30, 60, patient_id="p-a", death_time=format_hour(60))],
    "events": [
        make_event_row(),
        make_event_row("lactate", 999),
        make_event_row(hour=99),
        make_event_row(stay_id="unknown stay"),
    ],
}
ALL_RECORDS = {
    "stays": [OLD_STAY, *SECOND_INCREMENT["stays"]],
    "events": FIRST_INCREMENT["events"] + SECOND_INCREMENT["events"],
}


def read_sorted_rows(lake, table):
    return sorted(pl.DataFrame(lake.read(table)).drop("part", strict=False).rows(), key=str)


@pytest.fixture(scope="module")
def reference_lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("batch")
    return ingest("table", write_tables(directory / "whole", ALL_RECORDS), directory / "lake")


def test_append_at_a_path_equals_a_full_ingest(reference_lake, tmp_path):
    assert_append_equals_full_ingest(reference_lake, tmp_path, tmp_path / "lake")


@pytest.mark.cluster
def test_append_in_a_catalog_equals_a_full_ingest(spark, reference_lake, tmp_path):
    assert_append_equals_full_ingest(reference_lake, tmp_path, "catalog:appended")


def assert_append_equals_full_ingest(reference_lake, tmp_path, location):
    """Also assert that the append rewrites one partition, and that repeating it changes nothing."""
    first_directory = write_tables(tmp_path / "first", FIRST_INCREMENT)
    ingest("table", first_directory, location, append=True)
    lake = ingest("table", write_tables(tmp_path / "second", SECOND_INCREMENT), location, append=True)
    for table in ("stays", "timelines", "coverage", "waiting"):
        assert read_sorted_rows(lake, table) == read_sorted_rows(reference_lake, table)
    manifest = lake.manifest
    assert (manifest.present, manifest.extract_time) == (
        reference_lake.manifest.present,
        reference_lake.manifest.extract_time,
    )
    assert len(manifest.tables["timelines"].part_versions) == 1 < len(lake.read("stays")["part"].unique())
    assert pl.DataFrame(lake.read("quality")).filter(table="timelines").drop("table", "label").rows() == [
        ("read", "", 6),
        ("kept", "", 3),
        ("dropped", "waiting: no stay yet, or outside it", 2),
        ("dropped", "repeated", 1),
    ]
    with pytest.raises(IcuflowError, match="updated_time"):
        ingest("table", first_directory, location, append=True)
    assert ingest("table", tmp_path / "second", location, append=True).manifest == manifest


def test_new_attribute_rewrites_every_timeline_without_restoring_an_erased_patient(tmp_path):
    lake = ingest("table", write_tables(tmp_path / "whole", ALL_RECORDS), tmp_path / "lake")
    forget(["p-a"], lake)
    ingest("table", write_tables(tmp_path / "more", {"stays": [make_stay_row("c", weight=70)]}), lake, append=True)
    weights = pl.DataFrame(lake.read("timelines", ["stay_id", "weight"])).sort("stay_id")
    assert weights.rows() == [("c", 70), ("old", None)]
    assert lake.read("waiting")["stay_id"].to_pylist() == ["unknown stay"]


def test_forget_erases_a_dropped_stay_and_keeps_one_reassigned_to_another_patient(tmp_path):
    corrected_rows = [
        OLD_STAY | {"patient_id": "p-a", "updated_time": format_hour(0)},
        OLD_STAY | {"updated_time": format_hour(1)},
    ]
    tables = {"stays": [*corrected_rows, OPEN_STAY], "events": [make_event_row(hour=5)]}
    lake = ingest("table", write_tables(tmp_path / "first", tables), tmp_path / "lake")
    with lake.open_transaction() as transaction:
        transaction.write("risks_model", pa.table({"stay_id": ["a", "old"]}))
    readmission = {"stays": [make_stay_row("b", 99, 120, patient_id="p-a")]}
    ingest("table", write_tables(tmp_path / "more", readmission), lake, append=True)
    assert "a" not in lake.read("stays")["stay_id"].to_pylist()
    forget(["p-a"], lake)
    assert lake.read("risks_model")["stay_id"].to_pylist() == ["old"]


@pytest.mark.parametrize(
    ("source", "tables", "settings", "message"),
    [
        ("mimic-iv", SECOND_INCREMENT, {}, "takes no increments"),
        ("table", SECOND_INCREMENT, {"replace": True}, "--replace or --append"),
        ("table", SECOND_INCREMENT, {"time_zone": "Europe/Berlin"}, "another time_zone"),
        ("table", SECOND_INCREMENT, {"mapping": {"events": {"offsets": "hours"}}}, "another mapping"),
        ("table", {"notes": [make_event_row()]}, {}, r"none of the tables to append \(stays, events\)"),
        ("table", {"stays": [make_stay_row("z"), make_stay_row("z", 1)]}, {}, "share a stay_id"),
    ],
)
def test_incompatible_increment_is_rejected(reference_lake, tmp_path, source, tables, settings, message):
    before = reference_lake.manifest
    with pytest.raises(IcuflowError, match=message):
        ingest(source, write_tables(tmp_path / "sent", tables), reference_lake.location, append=True, **settings)
    assert open_lake(reference_lake.location).manifest == before
