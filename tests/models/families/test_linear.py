from dataclasses import replace

import numpy as np
import pytest
import shap
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from icuflow.models.families.linear import fit_linear_model
from tests.training.cohorts import make_cohort

UNSCALED = make_cohort(missing=0)
DATA = replace(UNSCALED, matrix=(UNSCALED.matrix - UNSCALED.matrix.mean(axis=0)) / UNSCALED.matrix.std(axis=0))


def test_weighted_ridge_equals_scikit_learns():
    weights = np.random.default_rng(0).uniform(0.2, 3, len(DATA.labels))
    model = fit_linear_model(replace(DATA, weights=weights), l1=0, l2=0.02)
    expected = LogisticRegression(C=1 / (0.02 * weights.sum()), tol=1e-8).fit(DATA.matrix, DATA.labels, weights)
    assert [model.intercept, *model.slopes] == pytest.approx([*expected.intercept_, *expected.coef_[0]], abs=2e-3)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_lasso_and_elastic_net_equal_statsmodels_with_exact_zeros(l1_ratio):
    model = fit_linear_model(DATA, l1=0.05 * l1_ratio, l2=0.05 * (1 - l1_ratio))
    reference_model = sm.GLM(DATA.labels, sm.add_constant(DATA.matrix.astype(float)), sm.families.Binomial())
    expected = reference_model.fit_regularized(alpha=np.r_[0, [0.05] * 6], L1_wt=l1_ratio, cnvrg_tol=1e-6).params
    assert [model.intercept, *model.slopes] == pytest.approx(expected, abs=2e-3)
    assert model.slopes[3:].tolist() == [0, 0, 0]


def test_contributions_equal_those_of_shap():
    model = fit_linear_model(DATA, l1=0, l2=0.02)
    background = shap.maskers.Independent(DATA.matrix, max_samples=len(DATA.matrix))
    expected = shap.LinearExplainer((model.slopes, model.intercept), background).shap_values(DATA.matrix)
    assert model.compute_contributions(DATA.matrix)[:, :-1] == pytest.approx(expected, abs=1e-4)
