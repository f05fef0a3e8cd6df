"""Ingest of FHIR observations, compared with only reading their fields in Polars."""

import json
import sys
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, format_ratio, get_cached_inputs, reset_directory
from benchmarks.omop import ROWS_PER_STAY, draw_events
from benchmarks.processes import HEADER, run_icuflow, run_module
from icuflow.concepts.dictionary import list_laboratory_concepts
from icuflow.sources.standard.codes import list_standard_codes

STAYS = 5_000

_STAYS_PER_BATCH = 100
_TEXT = pl.String()
_SCHEMA = {
    **dict.fromkeys(("id", "status", "effectiveDateTime", "issued"), _TEXT),
    "code": pl.Struct({"coding": pl.List(pl.Struct({"system": _TEXT, "code": _TEXT}))}),
    "subject": pl.Struct({"reference": _TEXT}),
    "valueQuantity": pl.Struct({"value": pl.Float64(), "unit": _TEXT}),
}
"""The fewest fields that make an event. icuflow also reads the category, components and the other choices."""


def run(stays: int, runs: int) -> BenchmarkTable:
    records = get_cached_inputs(f"fhir-{stays}", partial(_write_records, stays))
    directory, path = reset_directory(INPUT_DIRECTORY / "fhir-scratch"), records / "Observation.ndjson"
    results = {
        f"Polars: read {len(_SCHEMA)} fields": run_module(directory, __name__, path),
        "icuflow: ingest into a lake": run_icuflow(directory, "ingest", "fhir", records, "--lake", "lake"),
    }
    baseline_seconds = next(iter(results.values())).seconds
    rows = [[name, *result.cells, format_ratio(result.seconds / baseline_seconds)] for name, result in results.items()]
    description = (
        f"{stays * ROWS_PER_STAY:,} observations of {stays:,} stays, all of them mapped, in one plain file of "
        f"{path.stat().st_size / 1e9:.2f} GB. Each job is one whole process."
    )
    return BenchmarkTable(description, ["Job", *HEADER, "÷ the first"], rows)


def _write_records(stay_count: int, directory: Path) -> None:
    with (directory / "records.ndjson").open("w") as file:
        for index in range(stay_count):
            start, end = (datetime(2020, 1, 1) + timedelta(hours=index + hours) for hours in (0, 100))
            encounter = {
                "subject": {"reference": f"Patient/p{index}"},
                "period": {"start": f"{start.isoformat()}+01:00", "end": f"{end.isoformat()}+01:00"},
                "location": [{"location": {"display": "ICU"}}],
            }
            print(json.dumps({"resourceType": "Patient", "id": f"p{index}", "birthDate": "1950-01-01"}), file=file)
            print(json.dumps({"resourceType": "Encounter", "id": f"e{index}", **encounter}), file=file)
    with (directory / "Observation.ndjson").open("wb") as stream:
        for first_stay in range(0, stay_count, _STAYS_PER_BATCH):
            _build_observations(first_stay, min(_STAYS_PER_BATCH, stay_count - first_stay)).write_ndjson(stream)


def _build_observations(first_stay: int, stay_count: int) -> pl.DataFrame:
    def build_concept(system: str, code: pl.Expr) -> pl.Expr:
        return pl.struct(coding=pl.concat_list(pl.struct(system=pl.lit(system), code=code, display="concept")))

    def format_time(time: pl.Expr) -> pl.Expr:
        return time.dt.to_string("%Y-%m-%dT%H:%M:%S+01:00")

    codes = {name: entries[0].loinc for name, entries in list_standard_codes().items()}
    is_result = pl.col("concept").is_in(list(list_laboratory_concepts()))
    category = pl.when(is_result).then(pl.lit("laboratory")).otherwise(pl.lit("vital-signs"))
    return draw_events(first_stay, stay_count).select(
        resourceType=pl.lit("Observation"),
        id=(first_stay * ROWS_PER_STAY + pl.int_range(pl.len())).cast(pl.String).str.pad_start(36, "f"),
        status=pl.lit("final"),
        category=pl.concat_list(build_concept("http://terminology.hl7.org/CodeSystem/observation-category", category)),
        code=build_concept("http://loinc.org", pl.col("concept").replace_strict(codes)),
        subject=pl.struct(reference=pl.format("Patient/p{}", "stay_id")),
        effectiveDateTime=format_time(pl.col("time")),
        issued=format_time(pl.col("time") + timedelta(minutes=20)),
        valueQuantity=pl.struct("value", "unit"),
    )


if __name__ == "__main__":
    pl.scan_ndjson(sys.argv[1], schema=_SCHEMA).collect(engine="streaming")
