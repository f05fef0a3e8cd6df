"""Ingest of OMOP measurements from Parquet, compared with the same events through the source `table`."""

from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, get_cached_inputs, reset_directory
from benchmarks.processes import HEADER, run_icuflow
from icuflow.concepts.dictionary import list_laboratory_concepts, load_dictionary
from icuflow.sources.standard.codes import find_standard_unit, list_standard_codes

STAYS = 50_000

ROWS_PER_STAY, _STAYS_PER_FILE = 1_000, 1_000
_VITAL_SIGNS = ["heart_rate", "sbp", "dbp", "map", "resp_rate", "spo2", "temperature"]
_RESULTS = ["sodium", "potassium", "chloride", "glucose", "creatinine", "bun", "lactate", "hemoglobin", "wbc"]
_RESULT_SHARE = 0.1
_ADMIT_TIME = pl.lit(datetime(2020, 1, 1, 0, 7)) + pl.duration(hours="stay_id")
_PATIENT_ID = pl.col("stay_id") * 123_456_789_012_347 - 2**62


def run(stays: int, runs: int) -> BenchmarkTable:
    records = get_cached_inputs(f"omop-{stays}", partial(_write_records, stays))
    results = {}
    for source in ("table", "omop"):
        directory = reset_directory(INPUT_DIRECTORY / "omop-scratch")
        results[source] = run_icuflow(directory, "ingest", source, records / source, "--lake", "lake")
    rows = [
        [f"`{source}`", *result.cells, format_ratio(result.seconds / results["table"].seconds)]
        for source, result in results.items()
    ]
    description = (
        f"{stays * ROWS_PER_STAY:,} measurements of {stays:,} stays in Parquet, {_RESULT_SHARE:.0%} of them "
        "laboratory results. Each ingest is one whole process."
    )
    return BenchmarkTable(description, ["Source", *HEADER, "÷ the first"], rows)


def _write_records(stay_count: int, directory: Path) -> None:
    def write_table(name: str, rows: pl.DataFrame) -> None:
        rows.write_parquet(directory / f"{name}.parquet", mkdir=True)

    stays = pl.DataFrame({"stay_id": range(stay_count)}).with_columns(
        patient_id=_PATIENT_ID, admit_time=_ADMIT_TIME, discharge_time=_ADMIT_TIME + pl.duration(hours=100), died=False
    )
    visits = stays.select(
        visit_occurrence_id="stay_id",
        person_id="patient_id",
        visit_concept_id=9201,
        visit_start_datetime="admit_time",
        visit_end_datetime="discharge_time",
        discharged_to_concept_id=8536,
    )
    details = visits.rename(lambda name: name.replace("visit_", "visit_detail_").replace("_occurrence", ""))
    write_table(
        "table/stays",
        stays.with_columns(site=pl.lit("ICU"), age=70, sex=pl.lit("F"), death_time=pl.lit(None, pl.Datetime)),
    )
    write_table("omop/person", visits.select("person_id", gender_concept_id=8532, year_of_birth=1950))
    write_table("omop/visit_occurrence", visits)
    write_table(
        "omop/visit_detail", details.with_columns(visit_detail_concept_id=32037, visit_occurrence_id="visit_detail_id")
    )
    for first_stay in range(0, stay_count, _STAYS_PER_FILE):
        events = draw_events(first_stay, min(_STAYS_PER_FILE, stay_count - first_stay))
        write_table(f"table/events/{first_stay}", events.select("stay_id", "time", "concept", "value"))
        measurements = events.select(
            measurement_id=first_stay * ROWS_PER_STAY + pl.int_range(pl.len()),
            person_id=_PATIENT_ID,
            measurement_concept_id="code",
            measurement_date=pl.col("time").dt.date(),
            measurement_datetime="time",
            measurement_type_concept_id="type",
            value_as_number="value",
            unit_concept_id="unit_id",
            visit_occurrence_id="stay_id",
            measurement_source_value="concept",
            unit_source_value="unit",
            value_source_value=pl.col("value").cast(pl.String),
        )
        write_table(f"omop/measurement/{first_stay}", measurements)


def draw_events(first_stay: int, stay_count: int) -> pl.DataFrame:
    rng, dictionary, row_count = np.random.default_rng(first_stay), load_dictionary(), stay_count * ROWS_PER_STAY
    concepts = pl.DataFrame(
        {
            "concept": name,
            "code": list_standard_codes()[name][0].omop,
            "type": 32856 if name in list_laboratory_concepts() else 32817,
            "unit": dictionary[name].unit,
            "unit_id": unit and unit.omop,
            "value": dictionary[name].normal,
        }
        for name in (*_VITAL_SIGNS, *_RESULTS)
        for unit in [find_standard_unit(dictionary[name].unit)]
    )
    result_indices = len(_VITAL_SIGNS) + rng.integers(len(_RESULTS), size=row_count)
    is_result = rng.random(row_count) < _RESULT_SHARE
    events = concepts[np.where(is_result, result_indices, rng.integers(len(_VITAL_SIGNS), size=row_count))]
    index = pl.int_range(row_count)
    return events.with_columns(stay_id=first_stay + index // ROWS_PER_STAY).with_columns(
        time=_ADMIT_TIME + pl.duration(minutes=index % ROWS_PER_STAY * 5),
        value=(pl.col("value") * pl.Series(rng.uniform(0.9, 1.02, row_count))).round(1),
    )
