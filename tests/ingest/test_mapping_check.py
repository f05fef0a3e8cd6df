import pytest

import icuflow
from icuflow.errors import IcuflowError
from tests.sources.exports import make_event_row, write_export
from tests.sources.published import (
    EICU_NURSING_HEADER,
    MIMIC_CHART_HEADER,
    make_meds_stay,
    to_datetime,
    write_csv,
    write_eicu_patients,
    write_meds_events,
    write_mimic_iii,
)

ROW_COUNT = 100


def write_table(directory):
    write_export(
        directory, events=[make_event_row(), *(make_event_row("PULSE", hour=index / 10) for index in range(ROW_COUNT))]
    )


def write_mimic(directory):
    write_mimic_iii(directory)
    write_csv(
        directory,
        "CHARTEVENTS",
        MIMIC_CHART_HEADER,
        [(1, 10, 100, 999, to_datetime(5), None, 80, 80, None, None)] * ROW_COUNT,
    )


def write_eicu(directory):
    write_eicu_patients(directory, {"admissionweight": 80})
    write_csv(directory, "nurseCharting", EICU_NURSING_HEADER, [(100, 5, 5, "Puls", "Puls", 80)] * ROW_COUNT)


def write_eicu_monitor(directory):
    write_eicu_patients(directory, {})
    write_csv(directory, "vitalPeriodic", "patientunitstayid observationoffset hr rr spo2", [(100, 5, 80, 12, 97)])


def write_meds(directory):
    write_meds_events(directory, [*make_meds_stay(), (to_datetime(5), "VITALS//PULSE", 80)])


def write_meds_with_renamed_charts(directory):
    rows = [(to_datetime(5), "LAB//RESULT//50912//mg/dL", 1), (to_datetime(5), "BEDSIDE//220045//bpm", 80)]
    write_meds_events(directory, make_meds_stay() + rows)


def write_physionet(directory):
    (directory / "set-a").mkdir()
    lines = ["Time,Parameter,Value", "00:00,RecordID,1", "00:00,Age,60", *["00:30,Pulse,80"] * ROW_COUNT]
    (directory / "set-a/1.txt").write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize(
    ("source", "write_records", "message"),
    [
        ("table", write_table, "1 of 101 rows .* 'PULSE'. Map them"),
        ("mimic-iii", write_mimic, "0 of 100 rows .* '999'. Check the source"),
        ("eicu", write_eicu, "0 of 100 rows"),
        ("eicu", write_eicu_monitor, "0 of 3 value columns"),
        ("meds", write_meds, "0 of 1 rows .* 'VITALS//PULSE'"),
        ("meds", write_meds_with_renamed_charts, "unknown form, such as 'BEDSIDE//220045//bpm'"),
        ("physionet-2012", write_physionet, "'Pulse'"),
    ],
)
def test_main_table_with_almost_no_mapped_rows_is_rejected(tmp_path, source, write_records, message):
    (tmp_path / "records").mkdir()
    write_records(tmp_path / "records")
    with pytest.raises(IcuflowError, match=message):
        icuflow.ingest(source, tmp_path / "records", lake=tmp_path / "lake")
    assert not list(tmp_path.glob("lake/**/*.parquet"))


def test_codes_that_the_mapping_ignores_do_not_count(tmp_path):
    write_table(tmp_path / "records")
    mapping = tmp_path / "mapping.yaml"
    mapping.write_text('events:\n  - {table: events, patterns: {"*": []}}\n')
    lake = icuflow.ingest("table", tmp_path / "records", lake=tmp_path / "lake", mapping=mapping)
    assert lake.manifest.present == ("heart_rate",)


def test_an_append_rejects_new_unmapped_codes_and_accepts_known_ones(tmp_path):
    lake = icuflow.ingest(
        "table", write_export(tmp_path / "0", events=[make_event_row(), make_event_row("NOTE")]), lake=tmp_path / "lake"
    )
    icuflow.ingest(
        "table", write_export(tmp_path / "1", events=[make_event_row("NOTE")] * ROW_COUNT), lake=lake, append=True
    )
    quality = lake.read("quality")
    with pytest.raises(IcuflowError, match="codes of the first ingest"):
        icuflow.ingest(
            "table", write_export(tmp_path / "2", events=[make_event_row("HR")] * ROW_COUNT), lake=lake, append=True
        )
    assert lake.read("quality").equals(quality)
