"""The patient bootstrap, compared with a scikit-learn loop."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.harness import BenchmarkTable, Timing, format_ratio, time_runs
from icuflow.evaluation.bootstrap import Estimate, run_bootstrap
from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.ranking import RankingMetrics
from icuflow.study.evaluation import Evaluation

STAYS = 20_000

_ROWS_PER_STAY = 50
_RESAMPLES = 2000
_LOOP_RESAMPLES = 50


def with_icuflow(label: np.ndarray, risk: np.ndarray, patient: np.ndarray, resamples: int) -> Estimate:
    """Bootstrap with icuflow. The timing includes the sort and the AUPRC."""
    rows = LabelledSamples.from_arrays(label, patient)
    estimates = run_bootstrap(
        {"model": RankingMetrics(risk, rows)}, rows.patient, Evaluation(resamples=resamples), seed=0
    )
    return estimates["model"]["auroc"]


def with_scikit_learn(label: np.ndarray, risk: np.ndarray, patient: np.ndarray, resamples: int) -> np.ndarray:
    rng, patient_count = np.random.default_rng(0), patient.max() + 1
    counts = (
        np.bincount(rng.integers(patient_count, size=patient_count), minlength=patient_count) for _ in range(resamples)
    )
    return np.array([roc_auc_score(label, risk, sample_weight=draw_counts[patient]) for draw_counts in counts])


def run(stays: int, runs: int) -> BenchmarkTable:
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(stays), _ROWS_PER_STAY)
    risk = expit(rng.normal(size=stays)[patient] + rng.normal(size=len(patient)) - 3)
    data = (rng.random(len(patient)) < risk, risk, patient)

    estimate, resampled = with_icuflow(*data, _RESAMPLES), with_scikit_learn(*data, _LOOP_RESAMPLES)  # the warm-up
    np.testing.assert_allclose(estimate.value, roc_auc_score(data[0], risk), rtol=1e-10)
    icuflow_timing = time_runs(lambda: with_icuflow(*data, _RESAMPLES), runs)
    loop_timing = time_runs(lambda: with_scikit_learn(*data, _LOOP_RESAMPLES), runs)
    baseline_timing = Timing(tuple(seconds * _RESAMPLES / _LOOP_RESAMPLES for seconds in loop_timing.runs))

    description = (
        f"{_RESAMPLES:,} resamples of {len(patient):,} rows of {stays:,} patients. The AUROCs were checked equal, and "
        f"the loop's time is extrapolated from {_LOOP_RESAMPLES} resamples."
    )
    rows = [
        ["icuflow: AUROC and AUPRC", icuflow_timing, "", f"{estimate.resampled.std():.5f}"],
        [
            "scikit-learn loop: AUROC",
            baseline_timing,
            format_ratio(baseline_timing.seconds / icuflow_timing.seconds),
            f"{resampled.std():.5f}",
        ],
    ]
    return BenchmarkTable(description, ["Way", "Seconds", "÷ icuflow's", "Standard error of AUROC"], rows)
