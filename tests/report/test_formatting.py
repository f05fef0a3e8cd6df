from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from icuflow.evaluation.inputs import ModelRisks
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.report.charts.calibration import plot_calibration, plot_decision_curves
from icuflow.report.charts.discrimination import plot_ranking_curves
from icuflow.report.formatting import format_risk, format_with_interval
from icuflow.report.tables import build_threshold_tables
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_held_out


@pytest.mark.parametrize(
    ("metric", "values", "expected"),
    [
        ("ppv", (0.352, 0.31, 0.4), "0.35 (0.31 to 0.40)"),
        ("ppv", (0.00421, 0.0031, 0.0112), "0.0042 (0.0031 to 0.0112)"),
        ("brier", (0.0004321, 0.0004, 0.0005), "0.000432 (0.000400 to 0.000500)"),
        ("npv", (0.99983, 0.9997, 0.99991), "0.99983 (0.99970 to 0.99991)"),
        ("npv", (1.0, 1.0, 1.0), "1.000 (1.000 to 1.000)"),
        ("auprc", (0.0, 0.0, 0.01), "0.000 (0.000 to 0.010)"),
        ("calibration_intercept", (-0.0001, -0.1, 0.1), "0.00 (−0.10 to 0.10)"),
    ],
)
def test_a_metric_near_its_bound_gets_more_digits(metric, values, expected):
    assert format_with_interval(dict(zip(("estimate", "low", "high"), values, strict=True), metric=metric)) == expected


def test_a_rounded_metric_shows_no_more_digits_than_it_has():
    row = {"metric": "brier", "estimate": 0.1, "low": 0.094, "high": 0.11}
    assert format_with_interval(row, is_rounded=True) == "0.10 (0.094 to 0.11)"


def test_a_risk_is_a_percentage_without_an_exponent():
    assert [format_risk(risk) for risk in (0, 1e-7, 0.001254, 0.1, 1)] == ["0%", "0.00001%", "0.125%", "10%", "100%"]


def test_the_axes_and_thresholds_fit_a_rare_event():
    held_out, rng = make_held_out(4000), np.random.default_rng(0)
    risk = expit(rng.normal(-6.2, 1, held_out.label.size))
    label = (rng.random(risk.size) < risk).astype(np.int8)
    held_out = replace(held_out, label=label, models={"xgboost": ModelRisks(risk, None, None)}, comparators={})
    settings = Evaluation(resamples=20, subgroups=(), since_admission=None, before_endpoint=None)
    results = evaluate_held_out(held_out, settings, Threshold(), seed=0)
    charts = [*plot_ranking_curves(results), *plot_calibration(results), *plot_decision_curves(results)]
    axes = {chart.name: chart.figure.axes[0] for chart in charts}
    assert axes["precision_recall"].get_ylim()[1] < 0.3 and axes["decision_curves"].get_xlim() == (0, 0.05)
    assert axes["calibration"].get_xscale() == "log" and axes["calibration"].get_xlim()[0] < np.median(risk)
    assert next(build_threshold_tables(results)).rows[0][1] == "≥ 0.1%"
