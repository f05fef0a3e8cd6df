"""Data-parallel fits in a classic session. tests/execution/test_connect.py trains one over Spark Connect."""

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from icuflow.errors import IcuflowError
from icuflow.models.data import MIN_PATIENT_COUNT
from icuflow.models.families.pruning import LeafPatients, prune_small_leaves
from icuflow.models.families.trees import TreeModel, extract_trees
from icuflow.study.models import ModelingSettings
from icuflow.study.validation import Training
from icuflow.training import data_parallel
from icuflow.training.data_parallel import DataParallelTrainer, check_barrier_support
from icuflow.training.parallel_rows import ParallelRows
from icuflow.training.scheduling import fit_models, validate_training_mode
from tests.training.cohorts import make_cohort
from tests.training.feature_tables import (
    BOOSTER,
    build_context,
    ingest_stays,
    make_feature_rows,
    plan_fold_jobs,
    predict_risks,
    select_test_rows,
)

ROWS = make_feature_rows(hour_count=6)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_stays(tmp_path_factory.mktemp("parallel") / "lake", 2000)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("spark.dynamicAllocation.enabled", "true"),
        ("spark.databricks.clusterUsageTags.clusterScalingType", "autoscaling"),
    ],
)
def test_cluster_of_varying_size_cannot_train_data_parallel(spark, key, value):
    assert check_barrier_support(spark, 1) is None
    session_conf = spark._jsparkSession.sessionState().conf()  # spark.conf.set rejects a cluster's settings
    session_conf.setConfString(key, value)
    try:
        assert "fixed size" in check_barrier_support(spark, 1)
    finally:
        session_conf.unsetConf(key)


def test_old_xgboost_is_rejected_only_over_connect(spark, monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", "3.2.0")
    assert check_barrier_support(spark, 1) is None
    monkeypatch.setattr(data_parallel, "is_connect", lambda _: True)
    assert "from version 3.3, and this is 3.2.0" in check_barrier_support(spark, 1)


@pytest.mark.parametrize(
    ("family", "worker_count", "message"),
    [("xgboost", 500, "needs 500 tasks at once"), ("lasso", 1, "only the xgboost")],
)
def test_unsupported_data_parallel_mode_is_rejected(spark, lake, family, worker_count, message):
    with pytest.raises(IcuflowError, match=message):
        training = Training(way="data_parallel", workers=worker_count)
        validate_training_mode(lake, training, ModelingSettings(models=[family]).fit_configs)


def test_workers_get_the_settings_that_a_task_would_use(lake):
    context = build_context(lake, ROWS, models=["xgboost"])
    trainer = DataParallelTrainer(lake.select_executor(1), context.samples.sets["internal"], context.workload, 2)
    (pilot,) = trainer.fit_pilots(plan_fold_jobs(context))
    assert (pilot.settings.trees, pilot.settings.early_stopping, pilot.settings.colsample_bytree) == (1000, 30, 0.8)
    assert None not in pilot.settings.model_dump().values()


@pytest.mark.parametrize(("weights", "positive_share"), [({}, ROWS["label_1d"].mean()), ({"classes": True}, 0.5)])
def test_weights_from_stay_counts_have_a_mean_of_one_and_the_requested_balance(lake, weights, positive_share):
    context = build_context(lake, ROWS, weights=weights, training={"max_rows": 4000})
    internal, (job,) = context.samples.sets["internal"], plan_fold_jobs(context)
    rows = ParallelRows.from_job(internal, context.workload, job)
    (scan,) = internal.scan(context.workload.scanned_columns, lake.select_executor(1))
    (block,) = scan.flat_map(rows.select_blocks).collect()
    assert len(block) <= 4000 and job.fold.train[block.stays].all()
    block = block.select_rows(~rows.is_calibration[block.stays])
    row_weights = rows.compute_training_weights(block)
    assert row_weights.mean() == pytest.approx(1, abs=0.05)
    assert np.average(rows.get_labels(block), weights=row_weights) == pytest.approx(positive_share, rel=0.1)


def test_leaf_patients_of_several_tasks_merge_to_those_of_one():
    data = make_cohort(150, 20)
    booster = xgboost.train({"max_depth": 8, "min_child_weight": 0}, xgboost.DMatrix(data.matrix, data.labels), 5)
    model = TreeModel.from_booster(booster)
    first, *others = tasks = [LeafPatients(model) for _ in range(MIN_PATIENT_COUNT + 1)]
    for index, leaves in enumerate(tasks):  # every patient has rows in every task
        leaves.add_rows(data.matrix, data.patients, np.arange(index, len(data.labels), len(tasks)))
    for leaves in others:
        first.merge_with(leaves)
    expected = prune_small_leaves(model, [(data.matrix, data.patients)])
    assert first.prune_model(model).to_files() == expected.to_files() != model.to_files()


def test_fit_above_task_memory_runs_data_parallel_with_equal_auroc(spark, lake):
    tuning = {"tuning": {"space": {"max_depth": [2, 6]}, "folds": 2}, "preprocessing": {"max_missing": 0.2}}
    results = []
    for task_memory_gb in (4, 1e-6):
        training = {"task_memory_gb": task_memory_gb, "max_rows": 6000}
        context = build_context(lake, ROWS, partition_count=3, models=[BOOSTER | tuning], training=training)
        results += fit_models(context, plan_fold_jobs(context)).items()
    (small_job, task_fit), (large_job, parallel_fit) = results
    test_rows = select_test_rows(context, ROWS)

    assert (small_job.data_parallel, large_job.data_parallel) == (False, True)
    aurocs = [roc_auc_score(test_rows["label_1d"], predict_risks(fit, test_rows)) for fit in (task_fit, parallel_fit)]
    assert aurocs[0] > 0.8
    assert aurocs[1] == pytest.approx(aurocs[0], abs=0.02)
    assert predict_risks(parallel_fit, test_rows).mean() == pytest.approx(test_rows["label_1d"].mean(), abs=0.025)
    assert parallel_fit.model.used_columns == ("signal", "noise")
    assert parallel_fit.model.to_files().keys() == task_fit.model.to_files().keys()
    assert len(extract_trees(parallel_fit.model.estimator.booster)) == parallel_fit.settings["trees"]
