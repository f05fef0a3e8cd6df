import numpy as np
import pytest

from icuflow.models.risk_model import RiskModel
from icuflow.training.fit import fit_model
from tests.training.cohorts import make_cohort, make_fit_config

TEST_MATRIX = make_cohort(200, seed=1).matrix


def test_an_ensemble_is_the_mean_of_its_members_each_with_its_own_columns():
    members = [
        {"family": "lasso", "preprocessing": {"leave_out": ["age", "sodium"]}},
        {"family": "additive", "preprocessing": {"leave_out": ["age", "lactate"]}},
    ]
    fit = fit_model(make_fit_config("ensemble", members=members), make_cohort(), seed=0)
    single_models = [fit_model(make_fit_config(**member), make_cohort(), seed=0).model for member in members]
    model = RiskModel.from_files(fit.model.to_files())
    assert model.predict_raw(TEST_MATRIX) == pytest.approx(
        np.mean([single.predict_raw(TEST_MATRIX) for single in single_models], axis=0)
    )
    assert model.compute_contributions(TEST_MATRIX) == pytest.approx(
        np.mean([single.compute_contributions(TEST_MATRIX) for single in single_models], axis=0)
    )
    assert set(model.used_columns) == {name for single in single_models for name in single.used_columns}
    assert "age" not in model.used_columns
