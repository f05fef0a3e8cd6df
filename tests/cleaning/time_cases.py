"""Exports with dates and time zones, run through a real ingest and the features stage."""

from datetime import datetime

import polars as pl

from icuflow.features.materialization import materialize_features
from icuflow.stages.ingest import ingest
from icuflow.study.loading import load_study
from tests.sources.exports import make_event_row, make_stay_row, write_export


def make_stay(stay_id="a", admit="2024-01-01 08:00", discharge="2024-01-06 12:00", **columns):
    return make_stay_row(stay_id, **{"admit_time": admit, "discharge_time": discharge} | columns)


def make_event(time, concept="lactate", value=4, **columns):
    return make_event_row(concept, value, time=time, **columns)


def ingest_rows(directory, stays, events=None, **options):
    events = events or [make_event(stays[0]["admit_time"])]
    return ingest("table", write_export(directory / "export", stays, events), directory / "lake", **options)


def compute_features(lake, concept="lactate", **study_keys):
    """Return hourly samples with the maximum of `concept` so far as `value`, and the labels."""
    features = [{"concepts": [concept], "window": "30d", "statistics": ["max"]}]
    keys = {"name": "times", "samples": {"every": "1h"}, "features": features, "comparators": []}
    study = load_study(keys | {"outcome": {"lookaheads": ["24h"]}} | study_keys)
    table = materialize_features(study, lake)
    rows = pl.DataFrame(lake.read(table.table)).sort("stay_id", "hour")
    return rows.select("stay_id", "hour", pl.col(table.definition.columns[0]).alias("value"), "^label_.*$")


def get_first_visible_hour(lake, **study_keys):
    return compute_features(lake, **study_keys).drop_nulls("value")["hour"].min()


def get_label_spans(rows, stay_id="a"):
    """Return the first and last hour of each label."""
    spans = rows.filter(stay_id=stay_id).group_by("label_24h").agg(first=pl.min("hour"), last=pl.max("hour"))
    return {label: (first, last) for label, first, last in spans.iter_rows()}


def get_time(stays, column, stay_id="a"):
    """Return a time of the stays table as a datetime in UTC, without a zone."""
    value = pl.DataFrame(stays).filter(stay_id=stay_id)[column].item()
    return value and value.replace(tzinfo=None)


def get_repair_counts(lake):
    repairs = pl.DataFrame(lake.read("quality")).filter(outcome="repaired")
    return dict(repairs.select("detail", "count").iter_rows())


def get_day_end(day):
    return datetime.fromisoformat(f"{day} 23:59:59.999999")
