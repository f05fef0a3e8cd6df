"""A full ingest never removes a stay or an event."""

import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.synthetic.generate import generate
from tests.labels.labelling import ingest_tables
from tests.released.archives import extract_archive
from tests.released.records import STAY_COUNT, generate_records, write_exports
from tests.sources.exports import format_hour, make_event_row, make_stay_row

STAYS = [make_stay_row(f"s{index}", index, index + 48) for index in range(100)]
EVENTS = [
    *(make_event_row(hour=index + 1, stay_id=f"s{index}") for index in range(100)),
    make_event_row("lactate", 21, 2, "s0", event_id="result"),
    make_event_row(stay_id="not yet sent"),
]
EXPORT = {"stays": STAYS, "events": EVENTS}


@pytest.mark.parametrize(
    ("increment", "message"),
    [
        ({"stays": [make_stay_row("older", -500, -450)]}, "1 stays that these records lack"),
        ({"stays": [make_stay_row("s0", 0, 40)]}, "a later state of 1 stays"),
        ({"events": [make_event_row("sbp", 120, 5, "s0")]}, "1 events that these records lack"),
        ({"events": [make_event_row("lactate", 2.1, 2, "s0", event_id="result")]}, "1 events that these records lack"),
    ],
)
def test_the_first_export_does_not_undo_an_append(tmp_path, increment, message):
    ingest_tables(tmp_path, EXPORT)
    manifest = ingest_tables(tmp_path, increment, append=True).manifest
    with pytest.raises(IcuflowError, match=f"{message}.*--append.*--replace"):
        ingest_tables(tmp_path, EXPORT)
    assert icuflow.open_lake(tmp_path / "lake").manifest == manifest


def test_an_export_that_lacks_anything_needs_replace_and_a_superset_does_not(tmp_path):
    export = {
        "stays": [*STAYS, make_stay_row("open", 0, None)],
        "events": [*EVENTS, make_event_row(hour=60, stay_id="open")],
    }
    manifest = ingest_tables(tmp_path, export).manifest
    stays, events = export["stays"], export["events"]
    for incomplete in (
        {"stays": [*stays[1:], make_stay_row("another")]},
        {"stays": [make_stay_row("s0", 0, None), *stays[1:]]},
        {"stays": [make_stay_row("s0", 0, -5), *stays[1:]]},
        {"events": [*events[1:], make_event_row(hour=7, stay_id="s0")]},
        {"events": [row for row in events if row["stay_id"] != "not yet sent"]},
    ):
        with pytest.raises(IcuflowError, match="--replace"):
            ingest_tables(tmp_path, export | incomplete)
    assert icuflow.open_lake(tmp_path / "lake").manifest == manifest
    # The open stay ends before its event, the unmatched event gets its stay, and a death makes a stay impossible.
    death = make_stay_row("death", -100, -50, patient_id="p-s5", death_time=format_hour(-50))
    superset = {"stays": [*STAYS, make_stay_row("open", 0, 50), make_stay_row("not yet sent"), death], "events": events}
    assert ingest_tables(tmp_path, superset).read("stays").num_rows == 102
    assert ingest_tables(tmp_path, {"stays": STAYS[:99], "events": EVENTS}, replace=True).read("stays").num_rows == 99


def test_a_released_lake_accepts_all_its_records_and_rejects_a_subset(tmp_path):
    lake = icuflow.open_lake(extract_archive("deltalake", tmp_path / "lake"))
    write_exports(tmp_path, *generate_records())
    stays, events = (
        pl.concat(pl.read_parquet(tmp_path / name / f"{table}.parquet") for name in ("export", "increment"))
        for table in ("stays", "events")
    )
    stays.write_parquet(tmp_path / "export/stays.parquet")
    events[1:].write_parquet(tmp_path / "export/events.parquet")
    with pytest.raises(IcuflowError, match="1 events that these records lack"):
        icuflow.ingest("table", tmp_path / "export", lake)
    events.write_parquet(tmp_path / "export/events.parquet")
    assert icuflow.ingest("table", tmp_path / "export", lake).read("stays").num_rows == STAY_COUNT


def test_a_published_source_that_lacks_a_table_needs_replace(tmp_path):
    generate(12, tmp_path / "records")
    (table_path,) = (tmp_path / "records").rglob("labevents*")
    for _ in range(2):
        lake = icuflow.ingest("mimic-iv", tmp_path / "records", tmp_path / "lake")
    assert pl.DataFrame(lake.read("quality")).filter(table="labevents", outcome="kept")["count"].item() > 0
    table_path.rename(tmp_path / "removed")
    with pytest.raises(IcuflowError, match=r"events that these records lack\. Pass --replace"):
        icuflow.ingest("mimic-iv", tmp_path / "records", tmp_path / "lake")


def test_a_superset_may_cancel_a_net_amount(tmp_path):
    codes = {
        "out": {"concept": "urine_output", "net": True},
        "in": {"concept": "urine_output", "net": True, "scale": -1},
    }
    mapping, output = {"events": {"codes": codes}}, make_event_row("out", 200, 2)
    assert (
        "urine_output"
        in ingest_tables(tmp_path, {"stays": [make_stay_row()], "events": [output]}, mapping=mapping).manifest.present
    )
    superset = {"stays": [make_stay_row()], "events": [make_event_row(), make_event_row("in", 3000, 1), output]}
    assert ingest_tables(tmp_path, superset, mapping=mapping).manifest.present == ("heart_rate",)
