import polars as pl
from polars.testing import assert_frame_equal

import icuflow
from icuflow.evaluation import group_metrics, performance
from icuflow.training import prediction_tasks, predictions
from icuflow.training.cohort_summary import summarize_cohorts
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.held_out import evaluate_stored_predictions
from icuflow.training.scheduling import fit_models
from tests.small_study import BOOSTER, STUDY, write_records


def test_results_do_not_depend_on_how_the_work_is_split(tmp_path, monkeypatch):
    lake = icuflow.ingest("table", write_records(tmp_path / "records", stays=300), lake=tmp_path / "lake")
    evaluation = {"resamples": 20, "subgroups": ["sex"], "before_endpoint": {"step": "12h", "until": "24h"}}
    study = icuflow.load_study(
        STUDY | {"models": [BOOSTER, "logistic"], "evaluation": evaluation, "comparators": ["qsofa"]}
    )
    context = build_training_context(find_cohorts(study, lake))
    models = prediction_tasks.group_fold_models(context, fit_models(context, context.plan_jobs()))
    masks = summarize_cohorts(context).masks

    def predict_and_evaluate():
        stored = prediction_tasks.store_held_out_predictions(context, models, "run")
        rows = pl.DataFrame(context.lake.read(stored.tables[0])).sort("model", "stay_id", "hour")
        return rows, evaluate_stored_predictions(context, stored, masks)

    expected_rows, expected = predict_and_evaluate()
    monkeypatch.setattr(prediction_tasks, "MAX_JOB_MODEL_BYTES", 1)
    monkeypatch.setattr(predictions, "MAX_PARTITION_ROW_COUNT", 500)
    monkeypatch.setattr(performance, "MAX_PART_VALUE_COUNT", 1)
    monkeypatch.setattr(group_metrics, "_MAX_BATCH_ROW_COUNT", 1)
    rows, results = predict_and_evaluate()
    assert rows["part"].n_unique() > expected_rows["part"].n_unique() == 1
    assert_frame_equal(rows.drop("part"), expected_rows.drop("part"))
    for name, table in expected.tables.items():
        assert table.equals(results[name]), name
    assert all(results[name].height for name in ("comparisons", "comparators", "time_courses", "risk_levels"))
