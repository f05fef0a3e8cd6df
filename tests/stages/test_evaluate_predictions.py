import mlflow
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.errors import IcuflowError
from icuflow.training import predictions as prediction_tables
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.imported_predictions import match_predictions
from tests.small_study import STUDY as SMALL_STUDY
from tests.small_study import write_records
from tests.training.outputs import read_predictions

STUDY = SMALL_STUDY | {"name": "own", "outcome": {"event": "hospital_death", "lookaheads": ["24h", "stay"]}}
FIRST_ROW = pl.int_range(pl.len()) == 0


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("imported")
    return icuflow.ingest("table", write_records(directory / "records", stays=300), lake=directory / "lake")


@pytest.fixture(scope="module")
def trained(lake, tracking):
    return icuflow.train(STUDY, lake)


@pytest.fixture(scope="module")
def long_rows(lake, trained):
    return read_predictions(lake, "own", trained).drop("part")


@pytest.fixture(scope="module")
def wide_rows(long_rows):
    rows = long_rows.with_columns(lookahead="risk_" + pl.col("lookahead"))
    return rows.pivot("lookahead", index=["stay_id", "hour"], values="risk").drop_nulls()


@pytest.fixture(scope="module")
def context(lake, trained):
    return build_training_context(find_cohorts(icuflow.load_study(STUDY), lake))


def test_own_shuffled_risks_reproduce_every_performance_table(lake, trained, long_rows, monkeypatch):
    monkeypatch.setattr(prediction_tables, "MAX_PARTITION_ROW_COUNT", 500)
    result = icuflow.evaluate_predictions(STUDY, lake, long_rows.sample(fraction=1, shuffle=True, seed=0).to_pandas())
    for name in ("groups", "metrics", "fold_summary", "comparisons", "curves", "risk_levels", "characteristics"):
        assert_frame_equal(result.results[name], trained.results[name])
    assert_frame_equal(result.heterogeneity, trained.heterogeneity)
    assert_frame_equal(result.results["recalibration_curve"], trained.results["recalibration_curve"])
    assert read_predictions(lake, "own", trained).height == read_predictions(lake, "own-other", result).height
    assert "trained outside icuflow" in result.report.read_text()
    own_run, run = (mlflow.get_run(item.run_id) for item in (trained, result))
    assert run.info.experiment_id == own_run.info.experiment_id
    assert run.data.metrics == pytest.approx(own_run.data.metrics, nan_ok=True)


def test_wide_csv_file_is_evaluated_and_paired_with_the_trained_study(lake, trained, wide_rows, tmp_path):
    rows = wide_rows.rename({"stay_id": "Stay ID", "risk_24h": "RISK_24H"})
    rows.write_csv(tmp_path / "risks.csv", separator=";", decimal_comma=True)
    result = icuflow.evaluate_predictions(STUDY, lake, tmp_path / "risks.csv", name="lstm")
    metrics, expected = result.results.figures("lstm", "24h"), trained.results.figures("xgboost", "24h")
    assert [metrics[name] for name in ("auroc", "brier_low")] == pytest.approx(
        [expected["auroc"], expected["brier_low"]]
    )
    assert metrics["sensitivity"] == pytest.approx(icuflow.load_study(STUDY).threshold.sensitivity, abs=0.05)
    (differences,) = icuflow.compare(trained, against=result).tables.values()
    assert differences.select("Lookahead", "Minus", "p").rows() == [
        (name, "own-lstm lstm", "1.000") for name in ("24h", "stay")
    ]
    assert icuflow.compare("own-lstm").tables["AUROC by lookahead"]["Model"][0] == "lstm"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[3:], "missing for 3 of the"),
        (lambda rows: rows.with_columns(risk_24h=pl.when(~FIRST_ROW).then("risk_24h")), "24h is missing for 1 of"),
        (lambda rows: rows.clear(), "none has a risk"),
        (lambda rows: pl.concat([rows, rows[:2]]), "2 rows .* are duplicates"),
        (lambda rows: rows.with_columns(hour=pl.col("hour") + 0.5 * FIRST_ROW), "1 rows .* are unknown"),
        (lambda rows: rows.with_columns(stay_id="zq" + pl.col("stay_id")), "row 1, column 'stay_id'.* unknown"),
        (lambda rows: rows.with_columns(pl.col("risk_stay") + FIRST_ROW), "row 1, column 'risk_stay'.* out of range"),
        (lambda rows: rows.with_columns(risk_24h=pl.lit("high")), "column 'risk_24h'.* not a number"),
        (lambda rows: rows.with_columns(model=pl.lit("<b>")), "column 'model'.* starts with a letter"),
        (lambda rows: rows.with_columns(test_set=pl.lit("train")), "column 'test_set'.* Valid values"),
        (lambda rows: rows.drop("risk_stay"), "risk_stay"),
    ],
)
def test_invalid_rows_are_rejected_without_naming_a_stay(context, wide_rows, change, message):
    with pytest.raises(IcuflowError, match=message) as error, match_predictions(context, change(wide_rows), "lstm"):
        pass
    assert "stay-" not in str(error.value)


def test_spark_frame_is_evaluated_by_spark_tasks(spark, lake, trained, monkeypatch):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark")
    result = icuflow.evaluate_predictions(STUDY, lake, trained.predictions.repartition(3), name="spark")
    assert_frame_equal(result.metrics, trained.metrics)
    assert result.predictions.exceptAll(trained.predictions).isEmpty()
    (differences,) = icuflow.compare(trained, against=result, metric="brier").tables.values()
    assert differences.height == 2
