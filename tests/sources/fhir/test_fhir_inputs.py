"""The containers of an export, and damaged ones."""

import gzip
import json
import zipfile

import pandas as pd
import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.readers import ndjson
from icuflow.readers.streams import InputFile
from icuflow.storage.paths import resolve_path
from tests.sources.fhir.resources import (
    LACTATE,
    add_to_base,
    make_concept,
    make_encounter,
    make_observation,
    make_resource,
    write_resources,
)
from tests.sources.reading import read_source

RESOURCES = add_to_base(
    *(make_observation(LACTATE, hour / 2, hour, hour + 1) for hour in range(1, 9)),
    make_observation(make_concept("LAC", "http://lab.example", "Laktat"), 2),
)
LINES = [json.dumps(resource) for resource in RESOURCES]
TEXT = "\n".join(LINES)


def group_by_type(convert):
    names = {resource["resourceType"] for resource in RESOURCES}
    return {name: convert([row for row in RESOURCES if row["resourceType"] == name]) for name in names}


def read_timelines(records, lake):
    return icuflow.ingest("fhir", records, lake=lake).read("timelines").to_pylist()


@pytest.fixture(scope="module")
def expected_lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("expected")
    return icuflow.ingest("fhir", write_resources(directory / "records", RESOURCES), lake=directory / "lake")


def test_unmapped_code_is_listed_with_its_display_text(expected_lake):
    unmapped = pl.DataFrame(expected_lake.read("quality")).filter(outcome="unmapped")
    assert unmapped.select("detail", "label", "count").rows() == [("http://lab.example|LAC", "Laktat", 1)]


def test_small_files_are_decoded_together_and_an_error_names_its_own_file(expected_lake, tmp_path):
    (directory := tmp_path / "records").mkdir()
    for index, line in enumerate(LINES):
        (directory / f"{index:02}.ndjson").write_text(line)
    (group,) = ndjson.LineGroup.group_ranges(ndjson.LineRange(InputFile(path)) for path in directory.iterdir())
    assert [len(batch.rows) for batch in group.iter_batches()] == [len(LINES)]
    assert read_timelines(directory, tmp_path / "lake") == expected_lake.read("timelines").to_pylist()

    (directory / "05.ndjson").write_text(f"{LINES[5]}\n\n{LINES[-1][:-10]}")
    with pytest.raises(IcuflowError, match=r"05\.ndjson, line 3"):
        read_source("fhir", directory)


def test_files_are_found_by_their_content(tmp_path, monkeypatch):
    expected = read_source("fhir", write_resources(tmp_path / "plain", RESOURCES)).events
    directory = tmp_path / "mixed" / "nested"
    directory.mkdir(parents=True)
    header = json.dumps({"resourceType": "Parameters", "parameter": [{"name": "header"}]})
    (directory / "Condition.ndjson").write_text("\ufeff" + "\r\n\r\n".join([header, *LINES[:6]]))
    (directory / "2.json.gz").write_bytes(gzip.compress(LINES[6].encode()))
    (directory / "download-17").write_text("  " + json.dumps({"note": [{"text": "x" * 70_000}]} | RESOURCES[7]))
    with zipfile.ZipFile(directory / "rest.zip", "w") as archive:
        archive.writestr("a.ndjson", "\n".join(LINES[8:]))
    (directory / "empty.ndjson").touch()
    (directory / "notes.txt").write_text("Exported on Monday")
    (directory / "log.ndjson").write_text('{"exportId": "1", "eventId": "kickoff"}\n{"output": 1}\n')
    (directory / "manifest.json").write_text(json.dumps({"output": [{"type": "Patient", "count": 1}]}, indent=1))
    monkeypatch.setattr(ndjson, "RANGE_BYTES", 30_000)
    assert read_source("fhir", directory.parent).events.equals(expected)
    assert len(expected) == 9


@pytest.mark.parametrize(
    "frames",
    [
        group_by_type(lambda rows: pl.DataFrame(rows, infer_schema_length=None).drop("resourceType")),
        group_by_type(pd.DataFrame),
        {"resources": pl.DataFrame({"text": [json.dumps(resource, indent=1) for resource in RESOURCES]})},
    ],
    ids=["polars", "pandas", "text"],
)
def test_frames_equal_files(expected_lake, tmp_path, frames):
    assert read_timelines(frames, tmp_path) == expected_lake.read("timelines").to_pylist()


def test_object_storage_equals_files(expected_lake, tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(ndjson, "RANGE_BYTES", 1000)
    (resolve_path(bucket) / "1.ndjson").write_bytes(TEXT.encode())
    assert read_timelines(bucket, tmp_path) == expected_lake.read("timelines").to_pylist()


def test_spark_tasks_read_catalog_tables_and_files(expected_lake, tmp_path, spark, monkeypatch):
    spark.sql("CREATE DATABASE IF NOT EXISTS fhir_export")
    for name, rows in group_by_type(list).items():
        if name != "Location":
            path = write_resources(tmp_path / name, rows)
            spark.read.json(str(path)).write.mode("overwrite").saveAsTable(f"fhir_export.{name}")
    expected = expected_lake.read("timelines").drop_columns("site").to_pylist()
    lake = icuflow.ingest("fhir", "catalog:spark_catalog.fhir_export", lake=tmp_path / "catalog", icu_locations="icu")
    assert lake.read("timelines").select(["times", "values"]).to_pylist() == [
        {name: row[name] for name in ("times", "values")} for row in expected
    ]
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark")
    monkeypatch.setattr("icuflow.sources.fhir.inventory.RANGE_BYTES", 4000)
    timelines = read_timelines(write_resources(tmp_path / "files", RESOURCES), tmp_path / "lake")
    assert timelines == expected_lake.read("timelines").to_pylist()


MALFORMED_LINES = {
    "a cut Observation": (LINES[-1][:-30], "not one complete JSON object"),
    "a cut resource that is not read": (json.dumps(make_resource("Condition", "c"))[:-3], "not one complete"),
    "two resources": (LINES[-1] + LINES[-1], "not one complete"),
    "null": ("null", "not one complete"),
    "no type": ('{"id": "secret"}', "no resourceType"),
    "a number as text": (json.dumps(make_observation(value="secret")), "field 'valueQuantity'"),
    "an invalid time": (json.dumps(make_observation(time="secret time")), "not a time"),
    "an invalid period": (json.dumps(make_encounter("f", "secret time")), "'period.start': this is not a time"),
    "no id": (json.dumps(make_resource("Patient", None)), "Patient has no id"),
    "a conditional deletion": ('{"resourceType":"Bundle","entry":[{"request":{"method":"DELETE"}}]}', "Type/id"),
}


@pytest.mark.parametrize(("line", "problem"), MALFORMED_LINES.values(), ids=MALFORMED_LINES)
def test_malformed_line_is_an_error_that_commits_nothing(tmp_path, monkeypatch, line, problem):
    monkeypatch.setattr(ndjson, "RANGE_BYTES", 1000)
    (tmp_path / "records").mkdir()
    (tmp_path / "records" / "all.ndjson").write_text("\n".join([*LINES[:8], "", line, *LINES[8:]]))
    with pytest.raises(IcuflowError, match=f"all.ndjson, line 10, .*{problem}") as error:
        icuflow.ingest("fhir", tmp_path / "records", lake=tmp_path / "lake")
    assert "secret" not in str(error.value)
    assert not list((tmp_path / "lake").glob("manifest/*.parquet"))


@pytest.mark.parametrize("name", ["Patient", "Encounter", "Observation"])
def test_missing_required_type_is_an_error(tmp_path, name):
    write_resources(tmp_path, [resource for resource in RESOURCES if resource["resourceType"] != name])
    with pytest.raises(IcuflowError, match=f"{tmp_path} has no {name} resources"):
        read_source("fhir", tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("more.tar.gz", b"x", "may hold resources"),
        ("more.ndjson", gzip.compress(TEXT.encode()), "may hold resources"),
        ("more.ndjson", LINES[0].replace("female", "é").encode("latin-1"), "is not UTF-8"),
        ("indented.json", json.dumps(RESOURCES[0], indent=1).encode(), "one resource on each line"),
        ("manifest.json", b'{"output": [{"type": "Observation", "count": 99}]}', "lists more Observation"),
        ("manifest.json", b'{"output": [], "deleted": [{"type": "Bundle"}]}', "lists more deletions"),
    ],
    ids=["archive", "gzip", "encoding", "indented", "count", "deletions"],
)
def test_file_that_would_be_skipped_is_an_error(tmp_path, name, content, problem):
    (write_resources(tmp_path, RESOURCES) / name).write_bytes(content)
    with pytest.raises(IcuflowError, match=f"{name}.*{problem}"):
        read_source("fhir", tmp_path)
