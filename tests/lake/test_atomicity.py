"""A job that fails, is rejected or is killed leaves every lake as it was."""

import errno
import os
import shutil
from contextlib import contextmanager
from itertools import count
from random import Random

import polars as pl
import pytest
import yaml

import icuflow
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.lake import parquet, path_store
from icuflow.lake.lake import Lake, reserve_lakes
from icuflow.lake.path_store import PathStore
from tests.ingest.increments import MAPPING, generate_tables, split_increments, write_tables
from tests.lake.damage import compute_features, read_files, read_tables, write_stays
from tests.small_study import STUDY, write_records
from tests.sources.exports import format_hour, make_event_row, make_stay_row

WRITE_FUNCTIONS = [
    (parquet, "write_file"),
    (path_store, "commit_files"),
    (PathStore, "_mark_commit"),
]
INVALID_ROWS = {
    "invalid time": {"events": [make_event_row(stay_id="p0-0") | {"time": "yesterday"}]},
    "ambiguous date": {"events": [make_event_row(stay_id="p0-0") | {"time": "01/02/2024 10:00"}]},
    "conflicting rows of a stay": {"stays": [make_stay_row("twice", 0, 48), make_stay_row("twice", 5, 48)]},
    "id that lost digits": {"stays": [make_stay_row("lost", patient_id="1.23457E+11")]},
}


def generate_noisy_increments(random):
    """Return increments with open stays, corrections, unmatched events, dates without times and zoned times."""
    tables = generate_tables(random)
    tables["stays"].append(make_stay_row("open", 100, None, updated_time=format_hour(200), weight=None))
    tables["events"].append(make_event_row(stay_id="open", hour=110, known_time=None))
    for row in random.sample(tables["events"], 20):
        row["time"] = random.choice([row["time"][:10], f"{row['time']}+02:00"])
    return split_increments(tables, 3, random)


@pytest.fixture(scope="module", params=range(2))
def scenario(request, tmp_path_factory):
    """A directory with a lake, the export that it was made from, and increments that are not yet appended."""
    directory = tmp_path_factory.mktemp("atomicity")
    (directory / "mapping.yaml").write_text(yaml.safe_dump(MAPPING | {"settings": {"time_zone": "Europe/Berlin"}}))
    first, *others = generate_noisy_increments(Random(request.param))
    export = write_tables(directory / "export", first)
    write_tables(
        directory / "increment", {name: [row for tables in others for row in tables.get(name, [])] for name in first}
    )
    ingest_export(export.parent, directory / "lake")
    return directory, Random(request.param)


def ingest_export(directory, location, replace=False):
    icuflow.ingest("table", directory / "export", location, mapping=directory / "mapping.yaml", replace=replace)


JOBS = {
    "replace": lambda directory, location: ingest_export(directory, location, replace=True),
    "append": lambda directory, location: icuflow.ingest("table", directory / "increment", location, append=True),
    "features": lambda _, location: compute_features(location),
}


@contextmanager
def inject_write_failure(failing_index, error, before_failure=lambda: None):
    """Raise `error` once the write with that index has happened. Yields a counter of the writes."""
    write_counter = count()

    def wrap_function(function):
        def write_then_fail(*arguments):
            result = function(*arguments)
            if next(write_counter) == failing_index:
                before_failure()
                raise error
            return result

        return write_then_fail

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in WRITE_FUNCTIONS:
            patch.setattr(owner, name, wrap_function(getattr(owner, name)))
        yield write_counter


def read_sorted_rows(location):
    return {name: sorted(map(str, rows.to_pylist())) for name, rows in read_tables(location).items()}


@pytest.mark.parametrize("job", JOBS)
def test_failure_at_any_write_changes_nothing(scenario, tmp_path, job):
    directory, random = scenario
    location, reference = (shutil.copytree(directory / "lake", tmp_path / name) for name in ("lake", "reference"))
    files_before, rows_before = read_files(location), read_sorted_rows(location)
    with inject_write_failure(None, None) as write_counter:
        JOBS[job](directory, reference)
    write_count, killed = next(write_counter), tmp_path / "killed"

    # The last two writes are the manifest's commit and its marker. A copy made before them is what SIGKILL leaves.
    error = random.choice([KeyboardInterrupt(), OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))])
    for index, before_failure in (
        (random.randrange(1, write_count - 2), lambda: shutil.copytree(location, killed)),
        (write_count - random.choice([1, 2]), lambda: None),
    ):
        with inject_write_failure(index, error, before_failure), pytest.raises((KeyboardInterrupt, IcuflowError)):
            JOBS[job](directory, location)
        assert read_files(location) == files_before

    assert read_sorted_rows(killed) == rows_before
    if random.random() < 0.5:
        icuflow.vacuum(killed)
    JOBS[job](directory, killed)
    assert read_sorted_rows(killed) == read_sorted_rows(reference)


@pytest.mark.parametrize("defect", [*INVALID_ROWS, "truncated file"])
def test_rejected_input_changes_no_byte(scenario, tmp_path, defect):
    directory, random = scenario
    append = random.random() < 0.5
    source = shutil.copytree(directory / ("increment" if append else "export"), tmp_path / "input")
    for name, rows in INVALID_ROWS.get(defect, {}).items():
        invalid = pl.read_csv(write_tables(tmp_path / "invalid", {name: rows}) / f"{name}.csv", infer_schema=False)
        valid = pl.read_csv(source / f"{name}.csv", infer_schema=False)
        pl.concat([valid, invalid], how="diagonal").write_csv(source / f"{name}.csv")
    if defect == "truncated file":
        (source / "events.csv").write_text((source / "events.csv").read_text() + "p0-0,2024-")
    before = read_files(directory / "lake")
    with pytest.raises(IcuflowError):
        mapping = directory / "mapping.yaml"
        icuflow.ingest("table", source, directory / "lake", mapping=mapping, append=append, replace=not append)
    assert read_files(directory / "lake") == before


def test_ingest_rejected_after_its_writes_changes_no_byte(tmp_path):
    export = write_stays(tmp_path / "export")
    icuflow.ingest("table", export, tmp_path / "lake")
    before = read_files(tmp_path / "lake")
    pl.read_csv(export / "events.csv").head(5).write_csv(export / "events.csv")
    with pytest.raises(IcuflowError, match="--replace"):
        icuflow.ingest("table", export, tmp_path / "lake")
    assert read_files(tmp_path / "lake") == before


def test_failed_first_ingest_leaves_no_directory(tmp_path):
    with inject_write_failure(5, KeyboardInterrupt()), pytest.raises(KeyboardInterrupt):
        icuflow.ingest("table", write_stays(tmp_path / "export"), tmp_path / "lake")
    assert not (tmp_path / "lake").exists()


def test_failure_at_any_write_to_several_lakes_changes_none(scenario, tmp_path):
    directory, random = scenario
    lakes = [Lake(shutil.copytree(directory / "lake", tmp_path / name)) for name in "abc"]
    files_before, manifest_before = read_files(tmp_path), lakes[0].manifest
    for index in random.sample(range(5 * len(lakes)), 4):
        with inject_write_failure(index, KeyboardInterrupt()), pytest.raises(KeyboardInterrupt), reserve_lakes(lakes):
            for lake in lakes:
                with lake.open_transaction() as transaction:
                    transaction.write("predictions_study", lake.read("stays"))
        assert read_files(tmp_path) == files_before
        assert [lake.manifest for lake in lakes] == [manifest_before] * len(lakes)


def test_pooled_training_that_cannot_write_one_lake_changes_neither(tracking, tmp_path):
    lakes = [
        icuflow.ingest("table", write_records(tmp_path / name, 80, seed, ids=name), tmp_path / "lakes" / name)
        for seed, name in enumerate("ab")
    ]
    study = STUDY | {"name": "atomic_pool", "validation": {"scheme": "holdout", "pool": [lakes[1].location]}}
    for lake in lakes:
        materialize_features(icuflow.load_study(STUDY), lake)
    before = [read_sorted_rows(lake.location) for lake in lakes]
    with (
        Lake(lakes[0].location).store.acquire_write_lock(),
        pytest.raises(IcuflowError, match="Another job is writing"),
    ):
        icuflow.train(study, lakes[0])
    assert [read_sorted_rows(lake.location) for lake in lakes] == before
