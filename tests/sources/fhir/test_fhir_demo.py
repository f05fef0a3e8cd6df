"""The open exports. MIMIC-IV's lacks its chart and laboratory files, which are written here from the CSV demo."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.sources.fhir.resources import write_resources
from tests.sources.reading import read_source

MIMIC = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-"
TIME_ZONE = "America/New_York"
PATIENT_COUNT = 8
"""The number of patients whose chart and laboratory rows are converted."""


def format_times(name):
    """Write the column `name` with the offset of the hospital's zone, as in the export."""
    times = pl.col(name).str.to_datetime().dt.replace_time_zone(TIME_ZONE, ambiguous="latest", non_existent="null")
    return times.dt.to_string("%Y-%m-%dT%H:%M:%S%:z")


def read_resources(directory, name):
    return pl.read_ndjson(
        directory / f"Mimic{name}.ndjson.gz",
        schema={"id": pl.String, "identifier": pl.List(pl.Struct({"value": pl.String}))},
    )


def convert_rows(rows, system, category, resource_ids):
    for index, row in enumerate(rows.iter_rows(named=True)):
        text = row["value"] if row["value"] not in (None, "___") else row.get("comments")
        value = {"valueString": text} if text else {}
        if row["valuenum"]:
            value = {"valueQuantity": {"value": float(row["valuenum"]), "code": row["valueuom"]}}
        yield {
            "resourceType": "Observation",
            "id": f"{category}-{index}",
            "status": "final",
            "category": [{"coding": [{"code": category}]}],
            "code": {"coding": [{"system": MIMIC + system, "code": row["itemid"]}]},
            "subject": {"reference": f"Patient/{resource_ids[row['subject_id']]}"},
            "encounter": {"reference": f"Encounter/{resource_ids.get(row.get('stay_id'))}"},
            "specimen": {"reference": f"Specimen/{row.get('specimen_id')}"},
            "effectiveDateTime": row["charttime"],
            "issued": row["storetime"] or row["charttime"],
            **value,
        }


@pytest.fixture(scope="module")
def expected(real_data):
    return read_source("mimic-iv", real_data / "mimic-iv-demo")


@pytest.fixture(scope="module")
def demo(real_data):
    return read_source("fhir", real_data / "mimic-iv-demo-fhir")


def test_mimic_demo_has_the_same_stays_and_deaths(expected, demo):
    columns = ["stay_id", "patient_id", "admission_id", "site", "sex", "died", "transferred", "stay_number"]
    assert (len(demo.stays), demo.stays["died"].sum()) == (140, expected.stays["died"].sum())
    assert_frame_equal(demo.stays.select(columns), expected.stays.select(columns), check_row_order=False)
    # The export adds an offset of 4 or 5 hours to the clock times of the CSV files.
    pairs = demo.stays.join(expected.stays, on="stay_id")
    offsets = (pairs["admit_time"] - pairs["admit_time_right"]).dt.total_minutes()
    assert set(offsets) == {240, 300}


@pytest.mark.parametrize("concept", ["urine_output", "norepinephrine"])
def test_mimic_demo_has_the_same_outputs_and_rates(expected, demo, concept):
    def sum_values(result):
        # `mimic-iv` adds open rows, which end before they start, to bridge its delays in storing a rate.
        is_charted = (pl.col("end_hour") >= pl.col("hour")).fill_null(True)
        events = result.events.filter(pl.col("value").is_finite(), is_charted, concept=concept)
        return events.group_by("stay_id").agg(pl.len(), pl.sum("value")).sort("stay_id")

    assert len(sum_values(demo)) > 20
    assert_frame_equal(sum_values(demo), sum_values(expected))


def test_chart_and_laboratory_files_written_from_the_csv_demo(real_data, tmp_path):
    export, source = real_data / "mimic-iv-demo-fhir" / "fhir", real_data / "mimic-iv-demo"
    resources = pl.concat(read_resources(export, name) for name in ("Patient", "EncounterICU"))
    resource_ids = dict(resources.select(pl.col("identifier").list.first().struct.field("value"), "id").rows())
    patient_ids = sorted(resource_ids)[:PATIENT_COUNT]
    for name in ("Patient", "Encounter", "EncounterICU", "Location"):
        (tmp_path / f"{name}.ndjson.gz").symlink_to(export / f"Mimic{name}.ndjson.gz")
    for table, system, category in (
        ("icu/chartevents", "chartevents-d-items", "chart"),
        ("hosp/labevents", "d-labitems", "laboratory"),
    ):
        rows = pl.read_csv(next(source.rglob(f"{table}.csv*")), infer_schema=False).filter(
            pl.col("subject_id").is_in(patient_ids)
        )
        rows = rows.with_columns(format_times("charttime"), format_times("storetime"))
        write_resources(tmp_path, convert_rows(rows, system, category, resource_ids), f"{category}.ndjson")
    result, expected = read_source("fhir", tmp_path), read_source("mimic-iv", source)
    stay_ids = expected.stays.filter(pl.col("patient_id").is_in(patient_ids))["stay_id"]
    concepts = [
        "heart_rate",
        "sbp",
        "temperature",
        "spo2",
        "gcs_verbal",
        "fio2",
        "lactate",
        "creatinine",
        "pao2",
        "wbc",
    ]

    def select_events(source_result):
        is_selected = pl.col("stay_id").is_in(stay_ids.implode()) & pl.col("concept").is_in(concepts)
        events = source_result.events.filter(is_selected, pl.col("value").is_not_nan())
        return events.select(
            "stay_id", "concept", "value", delay=(pl.col("known_hour") - pl.col("hour")).round(4)
        ).sort(pl.all())

    assert set(select_events(result)["concept"]) == set(concepts)
    assert_frame_equal(select_events(result), select_events(expected))


def test_synthea_export_gives_hospital_stays_with_their_loinc_observations(real_data):
    directory = real_data / "synthea-bulk-fhir"
    result = read_source("fhir", directory, stays="hospital")
    encounters = [json.loads(line) for line in (directory / "Encounter.000.ndjson").read_text().splitlines()]
    sites = {row["id"]: row["serviceProvider"]["display"] for row in encounters if row["class"]["code"] == "IMP"}
    assert dict(result.stays.select("stay_id", "site").rows()) == sites
    observations = [json.loads(line) for line in (directory / "Observation.000.ndjson").read_text().splitlines()]
    observations = [row for row in observations if row["encounter"]["reference"].removeprefix("Encounter/") in sites]
    items = [item for row in observations for item in (row, *row.get("component", ()))]
    for concept, code in {"sbp": "8480-6", "spo2": "2708-6", "platelets": "777-3", "sodium": "2951-2"}.items():
        values = [item["valueQuantity"]["value"] for item in items if item["code"]["coding"][0]["code"] == code]
        assert len(values) >= 14
        assert set(values) <= set(result.get_values(concept))
