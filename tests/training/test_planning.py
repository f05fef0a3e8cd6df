from itertools import product

import numpy as np
import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.study.models import ModelingSettings
from icuflow.study.validation import Training
from icuflow.training.jobs import FitJob
from icuflow.training.planning import choose_row_limit, pack_jobs, plan_jobs, split_waves
from icuflow.training.sampling import RowLimit, SamplePlan
from tests.training.feature_tables import build_context, ingest_stays

CONFIGS = ModelingSettings().fit_configs


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_stays(tmp_path_factory.mktemp("planning") / "lake", 60, site=np.repeat(["ICU 0", "ICU 1"], 30))


def plan_site_jobs(lake, deaths_by_site, configs=CONFIGS):
    """Plan the jobs of sites with 30 single-sample stays each, the last of which has an unknown label."""
    labels = [label for deaths in deaths_by_site for label in [1] * deaths + [0] * (29 - deaths) + [None]]
    rows = pl.DataFrame({"stay_id": np.arange(60).astype(str), "hour": 1.0, "label_24h": labels})
    context = build_context(lake, rows, ["24h"], validation={})
    return plan_jobs(context.samples, context.folds, configs, [RowLimit(1000)] * len(configs))


def make_jobs(row_count=100):
    """Return the jobs of seven folds and four lookaheads."""
    counts = np.array([row_count])
    plans = [SamplePlan((), np.ones(1, np.uint8), counts, counts, shares_splits=False) for _ in range(7)]
    return [FitJob(None, lookahead, CONFIGS[0], plan, row_count) for lookahead, plan in product("abcd", plans)]


def test_the_largest_fit_comes_first_and_unknown_labels_do_not_count(lake):
    jobs = plan_site_jobs(lake, [6, 6])
    assert [(job.fold.held_out, job.row_count) for job in jobs] == [(None, 58), ("ICU 0", 29), ("ICU 1", 29)]


@pytest.mark.parametrize(
    ("deaths", "message"), [([1, 2], "24h: Too few events to train on: 3"), ([9, 2], "with ICU 0 held out: Too few")]
)
def test_too_few_deaths_are_rejected_before_any_fit(lake, deaths, message):
    with pytest.raises(IcuflowError, match=message):
        plan_site_jobs(lake, deaths)


def test_study_with_too_many_fits_is_rejected(lake):
    with pytest.raises(IcuflowError, match="12,000 fits"):
        plan_site_jobs(lake, [6, 6], CONFIGS * 4000)


@pytest.mark.parametrize(("slot_count", "task_sizes"), [(1, [4] * 7), (2, [2] * 14), (64, [1] * 28)])
def test_fits_of_a_fold_share_a_task_only_if_every_slot_stays_busy(slot_count, task_sizes):
    jobs = make_jobs()
    tasks = pack_jobs(jobs, slot_count)
    assert [len(task) for task in tasks] == task_sizes
    assert sorted(id(job) for task in tasks for job in task) == sorted(map(id, jobs))
    assert all(len({job.plan for job in task}) == 1 for task in tasks)


@pytest.mark.parametrize(
    ("row_count", "wave_count", "wave_sizes"), [(100, 1, [28]), (100, 3, [12, 12, 4]), (10**6, 1, [8, 8, 8, 4])]
)
def test_waves_fill_the_slots_and_bound_the_shuffle(row_count, wave_count, wave_sizes):
    tasks = [[job] for job in make_jobs(row_count)]
    assert list(map(len, split_waves(tasks, 4, 128, wave_count))) == wave_sizes


def test_automatic_row_limit_respects_task_memory():
    assert choose_row_limit(Training(), CONFIGS[0], 500) == RowLimit(1_000_000, is_automatic=True)
    assert choose_row_limit(Training(max_rows=5000), CONFIGS[0], 500) == RowLimit(5000)
    assert 16 * 500 * choose_row_limit(Training(way="tasks", task_memory_gb=1), CONFIGS[0], 500).max_rows < 2**29


def test_models_that_lose_accuracy_on_a_small_sample_get_none():
    models = ["ensemble", "mlp", "random_forest", {"family": "lasso", "weights": {"patients": True}}]
    limits = [choose_row_limit(Training(), config, 5) for config in ModelingSettings(models=models).fit_configs]
    assert [limit.is_automatic for limit in limits] == [True, True, False, False]


@pytest.mark.parametrize("max_rows", [99, "all", None, 1000.5])
def test_invalid_max_rows_is_rejected(max_rows):
    with pytest.raises(IcuflowError, match="max_rows: must be `auto` or an integer of at least 100"):
        Training.parse({"max_rows": max_rows}, "training")
