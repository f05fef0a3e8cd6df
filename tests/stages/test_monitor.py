"""Monitoring and recalibration, from a trained study to MLflow."""

from pathlib import Path

import mlflow
import polars as pl
import pytest

import icuflow
from icuflow.cli import main
from icuflow.errors import IcuflowError
from icuflow.inference.batch import load_scoring_model, write_risks
from icuflow.monitoring.samples import SampleFilter
from icuflow.stages.monitor import monitor
from icuflow.stages.recalibrate import recalibrate
from tests.small_study import STUDY, write_records

pytestmark = pytest.mark.usefixtures("tracking")

MODEL_NAME = "watched_xgboost_24h"


def ingest_lake(directory, transform_events=None, **record_settings):
    records_directory = write_records(
        directory / "records", **{"stays": 900, "ids": f"{record_settings.get('seed', 0)}-"} | record_settings
    )
    if transform_events:
        transform_events(pl.read_parquet(records_directory / "events.parquet")).write_parquet(
            records_directory / "events.parquet"
        )
    return icuflow.ingest("table", records_directory, lake=directory / "lake")


@pytest.fixture(scope="module")
def training_lake(tracking, tmp_path_factory):
    lake = ingest_lake(tmp_path_factory.mktemp("own"))
    icuflow.train(STUDY | {"name": "watched"}, lake)
    return lake


@pytest.fixture(scope="module")
def shifted_lake(training_lake, tmp_path_factory):
    """Twice the mortality for the same inputs, at a known site and a new one."""
    return ingest_lake(tmp_path_factory.mktemp("deadlier"), seed=2, deaths=0.5, sites=["MICU", "=NEW"])


def find_flags(lake, model=MODEL_NAME, **filter_keys):
    return set(monitor(model, lake, SampleFilter(**filter_keys)).flags.select("site", "check", "concept").rows())


def compute_risks(model_uri, lake):
    return pl.DataFrame(lake.read(write_risks(load_scoring_model(model_uri), icuflow.open_lake(lake)).table))


def test_unchanged_data_is_not_flagged_and_the_checks_are_logged(training_lake, tmp_path):
    result = monitor(MODEL_NAME, ingest_lake(tmp_path, seed=1), SampleFilter())
    assert result.flags.is_empty()
    assert set(result.checks["site"]) == {None, "CCU", "MICU", "SICU"}
    run = mlflow.get_run(result.run_id)
    assert (run.info.status, run.data.tags["source_model"]) == ("FINISHED", f"models:/{MODEL_NAME}/1")
    assert run.data.metrics["auroc"] == result.checks.filter(pl.col("site").is_null(), check="auroc")["recent"].item()
    logged = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/monitor.json")
    assert len(logged["data"]) == result.checks.height


def test_an_injected_unit_change_is_flagged_from_its_start_date(training_lake, tmp_path):
    is_changed = (pl.col("concept") == "resp_rate") & (pl.col("time").dt.year() >= 2030)  # the last fifth of the stays
    lake = ingest_lake(tmp_path, lambda events: events.with_columns(pl.col("value") / (1 + 3 * is_changed)), seed=1)
    flags = find_flags(lake, since="2030-01-01")
    assert {(site, "values", "resp_rate") for site in (None, "CCU", "MICU", "SICU")} <= flags
    assert {concept for _, _, concept in flags} <= {"resp_rate", None}
    assert monitor(MODEL_NAME, lake, SampleFilter(since="101d")).patients in range(18, 22)


def test_an_injected_mortality_shift_is_flagged_and_no_input_is(shifted_lake):
    flags = find_flags(shifted_lake)
    for site in (None, "MICU", "=NEW"):
        assert {(site, "event_rate", None), (site, "calibration_intercept", None)} <= flags
    assert {concept for _, _, concept in flags} == {None}


def test_recalibration_registers_a_version_calibrated_to_the_new_site_and_moves_no_alias(shifted_lake):
    result = recalibrate(MODEL_NAME, shifted_lake, SampleFilter(site="=NEW"))
    before, after = result.metrics.filter(metric="calibration_intercept")["estimate"]
    assert before > 0.5 and after == pytest.approx(0, abs=0.1)
    client = mlflow.MlflowClient()
    assert int(client.get_model_version_by_alias(MODEL_NAME, "candidate").version) == 1
    assert client.get_model_version(MODEL_NAME, result.model_uri.rpartition("/")[2]).tags["site"] == "=NEW"

    old_risks, new_risks = (compute_risks(uri, shifted_lake) for uri in (f"models:/{MODEL_NAME}/1", result.model_uri))
    paired_risks = old_risks.join(new_risks, on=["stay_id", "hour"]).sort("risk")
    assert (
        paired_risks["risk_right"].is_sorted() and paired_risks["risk_right"].mean() > 1.4 * paired_risks["risk"].mean()
    )
    # The other site, which the calibrator has not seen, has the same mortality.
    assert not {check for _, check, _ in find_flags(shifted_lake, result.model_uri, site="MICU")} & {
        "calibration_intercept"
    }


def test_training_patients_are_monitored_with_a_warning_and_never_recalibrated_on(training_lake, capsys):
    assert not find_flags(training_lake)
    assert "trained on all these patients" in capsys.readouterr().err
    with pytest.raises(IcuflowError, match="a calibrator needs others"):
        recalibrate(MODEL_NAME, training_lake, SampleFilter())


@pytest.mark.parametrize(
    ("model", "filter_keys", "message"),
    [
        (MODEL_NAME, {"since": "March"}, "neither a date"),
        (MODEL_NAME, {"since": "2100-01-01"}, "No sample"),
        (MODEL_NAME, {"since": "60d"}, "at least 20 new patients"),
        (MODEL_NAME, {"site": "micu"}, "unknown site 'micu'"),
        (MODEL_NAME, {"overrides": ["samples.every=1h"]}, "Set only cohort"),
        (f"{MODEL_NAME}_folds/1", {}, "is a fold's model"),
    ],
)
def test_an_invalid_model_or_filter_is_rejected(shifted_lake, model, filter_keys, message):
    with pytest.raises(IcuflowError, match=message):
        recalibrate(model, shifted_lake, SampleFilter(**filter_keys))


def test_the_commands_print_their_results(shifted_lake, capsys):
    with pytest.raises(SystemExit, match="checks are flagged"):
        main(["monitor", MODEL_NAME, "--lake", shifted_lake.location, "--fail-on-drift", "--set", "cohort.min_age=30"])
    assert "calibration_intercept" in capsys.readouterr().out
    main(["recalibrate", MODEL_NAME, "--lake", shifted_lake.location])
    assert f"Registered models:/{MODEL_NAME}/" in capsys.readouterr().out


def test_one_site_is_compared_with_its_own_validation_alone(shifted_lake):
    assert set(monitor(f"{MODEL_NAME}/1", shifted_lake, SampleFilter(site="MICU")).checks["site"]) == {"MICU"}


def test_training_patients_are_recognised_in_a_later_export_after_another_run_and_ingest(training_lake, tmp_path):
    icuflow.train(
        STUDY | {"name": "watched", "cohort": {"min_age": 60}, "validation": {"scheme": "holdout"}}, training_lake
    )
    icuflow.ingest("table", Path(training_lake.location).with_name("records"), lake=training_lake)
    with pytest.raises(IcuflowError, match="trained on all these patients"):
        icuflow.recalibrate(f"{MODEL_NAME}/1", ingest_lake(tmp_path))


def test_a_recalibrated_version_scores_and_monitors_only_the_cohort_that_it_was_fitted_on(shifted_lake):
    uri = recalibrate(f"{MODEL_NAME}/1", shifted_lake, SampleFilter(overrides=["cohort.min_age=50"])).model_uri
    risks = compute_risks(uri, shifted_lake).join(pl.DataFrame(shifted_lake.read("stays")), "stay_id")
    assert risks["risk"].is_null().equals(risks["age"] < 50) and set(risks["status"]) == {"ok", "outside_cohort"}
    cohort_result = monitor(f"{MODEL_NAME}/1", shifted_lake, SampleFilter(overrides=["cohort.min_age=50"]))
    assert monitor(uri, shifted_lake, SampleFilter()).patients == cohort_result.patients
