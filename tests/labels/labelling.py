"""Ingest small exports of the `table` source into a local lake and read its labels, without a JVM."""

from uuid import uuid4

import polars as pl

import icuflow
from icuflow.durations import HOUR
from icuflow.features.materialization import materialize_features
from tests.builders import make_study
from tests.ingest.increments import write_tables
from tests.sources.exports import START, make_event_row


def ingest_tables(directory, tables, **options):
    """Ingest `tables`, a list of rows for each table's name, into the lake under `directory`."""
    return icuflow.ingest("table", write_tables(directory / uuid4().hex, tables), directory / "lake", **options)


def make_vital_signs(stay_id, start_hour, end_hour, step_hours=6):
    return [make_event_row(hour=hour, stay_id=stay_id) for hour in range(start_hour, end_hour + 1, step_hours)]


def compute_labels(lake, lookaheads=("24h",), every="24h", **outcome):
    keys = {"samples": {"every": every}, "outcome": {"lookaheads": list(lookaheads), **outcome}}
    table = materialize_features(make_study(features=[{"attributes": ["age"]}], **keys), lake).table
    return pl.DataFrame(lake.read(table)).select("stay_id", "hour", "^label_.*$").sort("stay_id", "hour")


def get_extract_hour(lake):
    return (lake.manifest.extract_time - pl.Series([START]).cast(pl.Int64).item()) / HOUR


def count_quality(lake, detail):
    """Return the total of the quality summary's lines whose detail contains `detail`."""
    return pl.DataFrame(lake.read("quality")).filter(pl.col("detail").str.contains(detail, literal=True))["count"].sum()
