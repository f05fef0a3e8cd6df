"""Feature functions, registered by a package on `sys.path`, and every kind of own feature from lake to serving."""

import importlib
import random
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.features.definition import define_features
from icuflow.features.materialization import materialize_features
from icuflow.serving.model import ServedModel
from tests.builders import DICTIONARY, compute_features_at, make_event, make_stays, make_study, to_timestamp
from tests.features.reference import list_visible_readings
from tests.features.test_kernel_properties import generate_events
from tests.serving.packages import fit_package
from tests.small_study import STUDY, write_records

SOURCE = """
import icuflow
from .constants import SCALE

HISTORIES = []

@icuflow.feature_function(concepts=["heart_rate"], attributes=["age"], window="12h")
def compute_peak(history):
    HISTORIES.append(history)
    values = history["heart_rate"].values
    return SCALE * values.max() + history.attributes["age"] if len(values) else None

@icuflow.feature_function(concepts=["heart_rate"])
def read_last(history):
    return history["heart_rate"].values[-1]

@icuflow.feature_function()
def return_text(history):
    return "high"

@icuflow.feature_function(attributes=["died"])
def read_outcome(history):
    return history.attributes["died"]

def undecorated(history):
    return 1
"""
NAMES = {"peak": "compute_peak"} | {name: name for name in ("read_last", "return_text", "read_outcome", "undecorated")}


@pytest.fixture
def install_package(tmp_path, monkeypatch):
    """Return a function that writes the package and makes the next import read it."""
    package, metadata = tmp_path / "own_features", tmp_path / "own_features-1.0.dist-info"
    package.mkdir()
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: own-features\nVersion: 1.0\n")
    entries = "".join(f"{name} = own_features:{target}\n" for name, target in NAMES.items())
    (metadata / "entry_points.txt").write_text(f"[icuflow.features]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "threads")

    def write_package(source=SOURCE, scale=2):
        (package / "__init__.py").write_text(source)
        (package / "constants.py").write_text(f"SCALE = {scale}\n")
        for name in ("own_features", "own_features.constants"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        icuflow.plugins._find_entry_points.cache_clear()

    write_package()
    return write_package


@pytest.mark.parametrize("seed", range(15))
def test_a_function_receives_copies_of_exactly_the_known_readings(install_package, seed):
    events, hours = generate_events(random.Random(seed), ["heart_rate"]), range(1, 24, 2)
    features = compute_features_at(hours, events, {"functions": ["peak"]})

    for hour, history, value in zip(hours, sys.modules["own_features"].HISTORIES, features["peak"], strict=True):
        readings = list_visible_readings(events, "heart_rate", to_timestamp(hour))
        expected = [(time, value) for time, _, value in readings if time > to_timestamp(hour - 12)]
        reading_hours, values = history["heart_rate"]
        assert (history.hour, list(zip(map(to_timestamp, reading_hours), values, strict=True))) == (hour, expected)
        assert reading_hours.base is None and values.base is None
        assert value == (pytest.approx(2 * max(values) + 60) if expected else None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "icuflow.features: unknown name 'absent'"),
        ("undecorated", "must be decorated"),
        ("read_outcome", "'died' .* would leak"),
        ("return_text", "must return a number or None; got str"),
        ("read_last", r"'read_last' raised IndexError at .*__init__.py:15"),
    ],
)
def test_an_invalid_function_is_reported(install_package, name, message):
    with pytest.raises(IcuflowError, match=message):
        compute_features_at([1], [make_event("heart_rate", 2, 80)], {"functions": [name]})


def test_only_an_edit_of_the_code_that_a_function_uses_invalidates_it(install_package):
    (reference,) = define_features(
        make_study(features=[{"functions": "peak"}]), DICTIONARY, (), make_stays(), ()
    ).functions
    assert reference.requirement == "own-features==1.0"
    install_package(SOURCE.replace('"high"', '"low"').replace("else None", "else None  # A comment."))
    reference.load_function()
    for edit in ({"scale": 3}, {"source": SOURCE.replace("max()", "min()")}):
        install_package(**edit)
        with pytest.raises(IcuflowError, match="'peak' differs from the recorded version"):
            reference.load_function()


def test_own_features_give_equal_risks_in_the_feature_table_and_in_serving(install_package, tmp_path):
    records = write_records(tmp_path / "records", stays=120)
    events = pl.read_parquet(records / "events.parquet")
    events = events.with_columns(known_time=pl.col("time") + pl.duration(hours=pl.int_range(pl.len()) % 7))
    events.write_parquet(records / "events.parquet")
    lake = icuflow.ingest("table", records, tmp_path / "lake")
    statistics = ["time_integral", "time_weighted_mean", "p90", "sd"]
    features = [{"concepts": ["fast", "ratio"], "window": "24h", "statistics": statistics}]
    features += [{"scores": "sirs"}, {"functions": "peak"}]
    concepts = {"fast": "heart_rate > 90", "ratio": "heart_rate / sbp * age"}
    study = icuflow.load_study(STUDY | {"concepts": concepts, "features": features, "models": ["logistic"]})
    table = materialize_features(study, lake)
    rows = pl.DataFrame(lake.read(table.table))
    matrix = rows.select(table.definition.columns).to_numpy()
    package = fit_package(study, matrix, rows["label_24h"].fill_null(0).to_numpy(), lake.manifest.present)

    stay_events = events.group_by("stay_id").agg("concept", "time", "known_time", "value")
    stays = (
        pl.read_parquet(records / "stays.parquet").select("stay_id", "admit_time", "age").join(stay_events, "stay_id")
    )
    request = rows.select("stay_id", "hour").join(stays, "stay_id", maintain_order="left")
    request = request.with_columns(as_of=pl.col("admit_time") + pl.duration(hours=pl.col("hour").cast(int)))
    times = pl.col("time", "known_time").list.eval(pl.element().dt.to_string())
    request = request.with_columns(times, pl.col("admit_time", "as_of").dt.to_string())
    served = ServedModel(package).predict(pd.DataFrame(request.drop("stay_id", "hour").to_dicts()))

    np.testing.assert_allclose(served["risk"], package.model.predict_risk(matrix), atol=1e-6, rtol=0)
    assert {"heart_rate", "sbp", "age"} <= set(package.manifest.relies_on)
    install_package(scale=3)
    edited_rows = pl.DataFrame(lake.read(materialize_features(study, lake).table))
    assert edited_rows["peak"].mean() > rows["peak"].mean() + 50
