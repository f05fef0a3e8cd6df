"""Training, scoring, serving and monitoring for outcomes that a file or a table defines."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse

import mlflow
import pandas as pd
import polars as pl
import pytest

import icuflow
from icuflow.errors import IcuflowError
from icuflow.inference.batch import load_scoring_model, write_risks
from icuflow.training.comparison import compare_studies
from tests.builders import make_study
from tests.small_study import STUDY, write_records

FILE_TEXT = "title: a <fast> pulse\nonset: {concept: heart_rate, above: 110}\n"


def ingest_records(directory, **options):
    return icuflow.ingest("table", write_records(directory / "records", stays=200, **options), directory / "lake")


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    """A lake to train on, and one of later patients."""
    training_directory, new_directory = tmp_path_factory.mktemp("training"), tmp_path_factory.mktemp("new")
    return ingest_records(training_directory, deaths=0.1), ingest_records(new_directory, seed=1, ids="n", deaths=0.1)


@pytest.fixture(scope="module")
def lake_without_heart_rate(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unlabelled")
    records = write_records(directory / "records", stays=200, seed=2, ids="u", deaths=0.3)
    events = pl.read_parquet(records / "events.parquet")
    events.filter(pl.col("concept") != "heart_rate").write_parquet(records / "events.parquet")
    return icuflow.ingest("table", records, directory / "lake")


def read_events(lake):
    return pl.read_parquet(Path(lake.location).parent / "records/events.parquet")


def write_input(kind, lake, directory):
    """Write the file or table for `kind`, and return the study's keys."""
    pulses = read_events(lake).filter(concept="heart_rate").sort("time").group_by("stay_id", maintain_order=True)
    path = directory / f"{kind}-{Path(lake.location).parent.name}.{'yaml' if kind == 'file' else 'parquet'}"
    if kind == "file":
        path.write_text(FILE_TEXT)
        return {"outcome": {"event": str(path), "lookaheads": ["24h"]}}
    if kind == "onsets":
        pulses.agg(pl.col("time").filter(pl.col("value") > 110).min()).write_parquet(path)
        return {"outcome": {"onsets": str(path), "lookaheads": ["24h"], "title": "a <fast> pulse"}}
    labels = pulses.agg(label_24h=pl.mean("value") > 92)
    if kind == "labels":
        labels.with_columns(hour=12).write_parquet(path)
    else:
        stays = pl.DataFrame(lake.read("stays", ["stay_id", "discharge_time"]))
        labels.join(stays, on="stay_id").rename({"discharge_time": "time"}).write_parquet(path)
    return {"outcome": {"labels": str(path), "title": "a <fast> pulse"}, "samples": {}}


def build_request(lake, stay_id, hour):
    stay = pl.DataFrame(lake.read("stays")).filter(stay_id=stay_id).row(0, named=True)
    events, admit_time = read_events(lake).filter(stay_id=stay_id), stay["admit_time"].replace(tzinfo=None)
    return {
        "admit_time": str(admit_time),
        "as_of": str(admit_time + pd.Timedelta(hours=hour)),
        "age": stay["age"],
        "concept": events["concept"].to_list(),
        "time": events["time"].cast(pl.String).to_list(),
        "value": events["value"].to_list(),
    }


@pytest.mark.parametrize("kind", ["file", "onsets", "labels", "labels_at_discharge"])
def test_a_model_is_trained_scored_served_and_monitored(
    kind, lakes, lake_without_heart_rate, tracking, tmp_path, capsys
):
    lake, new_lake = lakes
    validation = {"scheme": "k_fold", "folds": 2}
    study = STUDY | {"name": f"own-{kind}", "validation": validation} | write_input(kind, lake, tmp_path)
    result = icuflow.train(study, lake)
    model_uri, page = result.model_uris["24h"], result.report.read_text()
    assert "Predicting a &lt;fast&gt; pulse from" in page
    assert "positive: the event" in page

    risks = pl.DataFrame(new_lake.read(write_risks(load_scoring_model(model_uri), new_lake).table))
    statuses = {"ok", "outside_validated_hours"} if kind == "file" else {"ok"}
    assert set(risks["status"]) == statuses
    for status in statuses:
        row = risks.filter(status=status).row(0, named=True)
        request = pd.DataFrame([build_request(new_lake, row["stay_id"], row["hour"])])
        served = mlflow.pyfunc.load_model(model_uri).predict(request).iloc[0]
        assert (served["risk"], served["status"]) == (pytest.approx(row["risk"]), status)

    new_outcome = write_input(kind, new_lake, tmp_path)["outcome"]
    overrides = [f"outcome.{key}={new_outcome[key]}" for key in ("onsets", "labels") if key in new_outcome]
    if kind == "file":
        Path(study["outcome"]["event"]).write_text(FILE_TEXT.replace("110", "100"))
        with pytest.raises(IcuflowError, match=r"outcome\.definition: .* would mean something else"):
            icuflow.train(study, lake)
        for path in tmp_path.glob("*.yaml"):
            path.unlink()
    assert icuflow.monitor(model_uri, new_lake, overrides=overrides).checks.height
    assert icuflow.recalibrate(model_uri, new_lake, overrides=overrides).model_uri != model_uri

    cause = "needs the concept heart_rate" if kind == "file" else "have an unknown stay_id"
    result_without_labels = icuflow.monitor(model_uri, lake_without_heart_rate)
    assert re.search(f"labels are unavailable.*{cause}", capsys.readouterr().err)
    assert set(result_without_labels.checks["check"]) <= {"values", "missing"}
    assert result_without_labels.flags.filter(check="missing", concept="heart_rate").height
    with pytest.raises(IcuflowError, match="relies on heart_rate"):
        icuflow.recalibrate(model_uri, lake_without_heart_rate)

    artifact_directory = Path(urlparse(mlflow.get_run(result.run_id).info.artifact_uri).path).parent.parent
    paths = filter(Path.is_file, artifact_directory.rglob("*"))
    assert not [path for path in paths if re.search(rb"stay-n?\d", path.read_bytes())]
    # In SQLite's raw pages, a model name that ends in "_stay", a row id and a cell length can spell a stay_id.
    with closing(sqlite3.connect(tracking.removeprefix("sqlite:///"))) as database:
        assert not [statement for statement in database.iterdump() if re.search(r"stay-n?\d", statement)]


def test_a_lookahead_beyond_the_follow_up_is_a_warning(lakes, tmp_path):
    outcome = write_input("onsets", lakes[0], tmp_path)["outcome"] | {
        "discharge": "censored",
        "lookaheads": ["6h", "7d"],
    }
    (warning,) = [text for text in icuflow.check(STUDY | {"outcome": outcome}, lakes[0]).warnings if "censored" in text]
    assert warning.startswith("At the lookahead 7d, more internal samples are censored than negative")


def test_death_beyond_the_sources_follow_up_is_rejected(tracking, tmp_path):
    records = write_records(tmp_path / "records", stays=200)
    lake = icuflow.ingest("table", records, tmp_path / "lake", death_follow_up="2d")
    with pytest.raises(IcuflowError, match="At the lookahead 30d, more internal samples are censored than negative"):
        icuflow.train(STUDY | {"outcome": {"event": "death", "lookaheads": ["30d"]}}, lake)


def test_studies_of_different_tables_are_not_paired():
    first, second = (
        SimpleNamespace(lake="lake", study=make_study(name=name, outcome={"onsets": name, "lookaheads": ["6h"]}))
        for name in ("delirium", "bleeding")
    )
    with pytest.raises(IcuflowError, match="predict the same event"):
        compare_studies(first, second, None, "auroc")
