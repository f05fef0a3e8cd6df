from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from icuflow.evaluation.inputs import ModelRisks
from icuflow.evaluation.predictors import build_predictors
from icuflow.evaluation.time_courses import evaluate_time_courses, select_steps_before_endpoint
from icuflow.study.evaluation import Evaluation, TimeCourse
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_held_out

HELD_OUT = make_held_out()
RISK = HELD_OUT.models["xgboost"].risk
HAD_EVENT = ~np.isnan(HELD_OUT.hours_to_event)


def compute_aurocs(course, held_out=HELD_OUT):
    rows = evaluate_time_courses(held_out, build_predictors(held_out, Threshold()), Evaluation(resamples=20), seed=0)
    key_columns = {"course": course, "predictor": "xgboost", "metric": "auroc"}
    return {row["hours"]: row["estimate"] for row in rows if key_columns.items() <= row.items()}


def test_each_step_since_admission_is_evaluated_at_one_fixed_hour():
    row_mask = HELD_OUT.hour == 48
    assert compute_aurocs("since_admission")[48] == pytest.approx(
        roc_auc_score(HELD_OUT.label[row_mask], RISK[row_mask])
    )


def test_informative_model_discriminates_best_near_the_endpoint():
    estimates = compute_aurocs("before_endpoint")
    assert estimates[24] > 0.8 > 0.65 > estimates[48]


@pytest.mark.parametrize("course", ["since_admission", "before_endpoint"])
@pytest.mark.parametrize("time_function", [np.negative, np.sqrt, np.sin])
def test_model_of_time_since_admission_alone_has_an_auroc_of_one_half(course, time_function):
    risk = 1 / (1 + np.exp(-time_function(HELD_OUT.hour / 50)))
    estimates = compute_aurocs(
        course, replace(HELD_OUT, models={"xgboost": ModelRisks(risk, None, risk)}, comparators={})
    )
    assert len(estimates) > 3
    assert list(estimates.values()) == pytest.approx([0.5] * len(estimates))


def test_controls_have_no_event_and_match_the_cases_hours_since_admission():
    is_undated = HAD_EVENT & (HELD_OUT.stay % 4 == 0)
    held_out = replace(HELD_OUT, hours_to_event=np.where(is_undated, np.nan, HELD_OUT.hours_to_event))
    steps = list(select_steps_before_endpoint(held_out, TimeCourse(step="24h", until="72h"), seed=0))
    assert [step.hours for step in steps] == [24, 48, 72]
    for step in steps:
        cases, controls = step.indices[step.samples.label], step.indices[~step.samples.label]
        assert not HAD_EVENT[controls].any() and not is_undated[cases].any()
        assert np.unique(HELD_OUT.stay[cases]).size == cases.size
        assert (np.ceil(HELD_OUT.hours_to_event[cases] / 24) * 24 == step.hours).all()
        control_mean = np.average(HELD_OUT.hour[controls], weights=step.samples.weight[~step.samples.label])
        assert control_mean == pytest.approx(HELD_OUT.hour[cases].mean())


def test_one_sample_for_each_stay_gives_no_course():
    assert compute_aurocs("since_admission", make_held_out(samples=1)) == {}
