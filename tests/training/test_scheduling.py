"""Fits as tasks, on a small feature table with a known signal."""

from dataclasses import replace
from uuid import uuid4

import numpy as np
import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.execution.thread_executor import ThreadExecutor
from icuflow.models.families import boosting
from icuflow.study.models import ModelingSettings
from icuflow.training import scheduling
from icuflow.training.checkpoints import compute_checkpoint_keys, open_checkpoint_store
from icuflow.training.jobs import Workload
from icuflow.training.scheduling import fit_models
from icuflow.training.training_rows import TrainingRows
from tests.training.feature_tables import (
    build_context,
    ingest_stays,
    make_feature_rows,
    plan_fold_jobs,
    predict_risks,
    select_test_rows,
)

ROWS = make_feature_rows()
SAMPLED_STUDY = {"lookaheads": ["1d", "2d"], "training": {"max_rows": 2000}}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_stays(tmp_path_factory.mktemp("scheduling") / "lake", 2000)


def fit_fold(context):
    return list(fit_models(context, plan_fold_jobs(context)).values())


def get_model_files(fits):
    return [fit.model.to_files() for fit in fits]


def test_rows_with_an_unknown_label_and_held_out_rows_are_never_trained_on(lake):
    context = build_context(lake, ROWS, ["2d"])
    is_held_out = pl.col("stay_id").is_in(select_test_rows(context, ROWS)["stay_id"].implode())
    corrupted_rows = ROWS.with_columns(pl.when(pl.col("label_2d").is_not_null() & ~is_held_out).then("signal"))
    assert get_model_files(fit_fold(context)) == get_model_files(fit_fold(build_context(lake, corrupted_rows, ["2d"])))


@pytest.mark.parametrize("family", ["xgboost", "logistic"])
def test_fits_on_thinned_positives_and_negatives_stay_calibrated(lake, family):
    rows = make_feature_rows(hour_count=30)
    context = build_context(lake, rows, ["1d", "2d"], models=[family], training={"max_rows": 6000})
    test_rows = select_test_rows(context, rows)
    for job, fit in fit_models(context, plan_fold_jobs(context)).items():
        labelled_rows = test_rows.drop_nulls(label := f"label_{job.lookahead}")
        assert 5500 < fit.rows <= job.row_count == 6000 < 2 * rows[label].sum()
        assert predict_risks(fit, labelled_rows).mean() == pytest.approx(labelled_rows[label].mean(), rel=0.1)


def test_lookaheads_share_binned_matrices_and_that_changes_no_fit(lake, monkeypatch):
    binned_matrices, build_matrix = [], boosting._build_quantile_matrix
    monkeypatch.setattr(boosting, "_BINNING_ROW_COUNT", 100)
    monkeypatch.setattr(
        boosting,
        "_build_quantile_matrix",
        lambda *arguments: binned_matrices.append(build_matrix(*arguments)) or binned_matrices[-1],
    )
    separate_fits = fit_fold(build_context(lake, ROWS, **SAMPLED_STUDY))
    separate_count = len(binned_matrices)
    monkeypatch.setattr(scheduling, "pack_jobs", lambda jobs, _: [jobs])
    assert get_model_files(fit_fold(build_context(lake, ROWS, **SAMPLED_STUDY))) == get_model_files(separate_fits)
    assert len(binned_matrices) - separate_count == separate_count / 2


def test_sampled_fits_do_not_depend_on_the_table_layout(lake):
    shuffled_context = build_context(lake, ROWS.sample(fraction=1, shuffle=True), partition_count=5, **SAMPLED_STUDY)
    sorted_context = build_context(lake, ROWS, **SAMPLED_STUDY)
    assert get_model_files(fit_fold(shuffled_context)) == get_model_files(fit_fold(sorted_context))


def test_checkpoint_is_loaded_unless_it_is_corrupt_or_of_another_job(lake):
    context = build_context(lake, ROWS, name="checkpoints")
    checkpoints, (final_job, job) = open_checkpoint_store(context), context.plan_jobs()
    (first,) = fit_fold(context)
    (path,) = checkpoints.directory.iterdir()
    modified_time = path.stat().st_mtime_ns
    (resumed,) = fit_fold(context)

    assert path.stat().st_mtime_ns == modified_time
    assert resumed.model.to_files() == first.model.to_files()
    assert replace(resumed, model=None) == replace(first, model=None)
    other_jobs = [final_job, replace(job, lookahead="2d"), replace(job, config=ModelingSettings().fit_configs[0])]
    assert not checkpoints.load(compute_checkpoint_keys(context, other_jobs).values())
    path.write_bytes(path.read_bytes()[:500])
    assert not checkpoints.load([path.stem])


def test_threads_and_spark_give_identical_models(spark, lake, monkeypatch):
    models = {}
    for mode, executor_class in {"threads": ThreadExecutor, "spark": SparkExecutor}.items():
        monkeypatch.setenv("ICUFLOW_EXECUTOR", mode)
        context = build_context(lake, ROWS, partition_count=3, **SAMPLED_STUDY)
        assert isinstance(context.samples.select_executor(1), executor_class)
        models[mode] = get_model_files(fit_fold(context))
    assert len(models["threads"]) == 2
    assert models["threads"] == models["spark"]


@pytest.mark.cluster
def test_study_on_a_catalog_resumes_after_its_first_wave(spark, lake, monkeypatch, capsys):
    catalog_lake = ingest_stays(f"catalog:fits_{uuid4().hex[:8]}", 2000)
    context = build_context(catalog_lake, ROWS, **SAMPLED_STUDY)
    jobs, wave_results, run_fit_tasks = context.plan_jobs(), [], scheduling.run_fit_tasks

    def run_only_first_wave(*arguments):
        if wave_results:
            raise IcuflowError("Interrupted.")
        wave_results.append(run_fit_tasks(*arguments))
        return wave_results[0]

    with monkeypatch.context() as patch, pytest.raises(IcuflowError, match="Interrupted"):
        patch.setattr(scheduling, "run_fit_tasks", run_only_first_wave)
        fit_models(context, jobs)
    fits = fit_models(context, jobs)

    assert "Resuming: 2 of 4 fits" in capsys.readouterr().err
    path_context = build_context(lake, ROWS, **SAMPLED_STUDY)
    assert get_model_files(fits.values()) == get_model_files(
        fit_models(path_context, path_context.plan_jobs()).values()
    )
    checkpoints = open_checkpoint_store(context)
    checkpoints.delete_all()
    assert not checkpoints.load(wave_results[0])


@pytest.mark.parametrize("family", ["xgboost", "additive"])
def test_soft_labels_raise_near_miss_risks_and_preserve_calibration(lake, family):
    is_near_miss = (pl.col("label_1d") == 0) & (pl.col("noise") > 1)
    rows = make_feature_rows(hour_count=6).with_columns(
        hours_to_event=pl.when(is_near_miss).then(30.0).cast(pl.Float32)
    )
    risks = {}
    for name, soft_labels in (("hard", {}), ("soft", {"hours_to_event": {24: 0.9, 96: 0}})):
        context = build_context(lake, rows, models=[{"family": family, "soft_labels": soft_labels}])
        test_rows = select_test_rows(context, rows)
        risks[name] = predict_risks(*fit_fold(context), test_rows)
    is_near = test_rows["hours_to_event"].is_not_null().to_numpy()
    assert risks["soft"][is_near].mean() > 1.2 * risks["hard"][is_near].mean()
    assert risks["soft"].mean() == pytest.approx(test_rows["label_1d"].mean(), rel=0.25)


def test_soft_label_is_the_maximum_of_its_curves_and_the_label():
    attributes = {"days": np.array([np.nan, 0, 5, 50, 0]), "ward": np.array([np.nan, 7, np.nan, np.nan, 7])}
    workload, rows = Workload(None, attributes, (), (), 1, 0), TrainingRows(np.arange(5), None, None, None, None)
    targets = rows.compute_targets(workload, np.array([0, 0, 0, 0, 1]), {"days": {10: 0.4, 0: 0}, "ward": {1: 0.1}})
    np.testing.assert_allclose(targets, [0, 0.1, 0.2, 0.4, 1], rtol=1e-6)
