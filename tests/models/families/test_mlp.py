import pytest
from sklearn.metrics import roc_auc_score

from icuflow.training.fit import fit_model
from tests.training.cohorts import make_cohort, make_fit_config


@pytest.mark.parametrize("seed", range(3))
def test_a_few_epochs_on_a_small_cohort_already_rank_patients(seed):
    model = fit_model(make_fit_config("mlp", settings={"epochs": 10}), make_cohort(200), seed).model
    test_cohort = make_cohort(2000, seed=1)
    assert roc_auc_score(test_cohort.labels, model.predict_risk(test_cohort.matrix)) > 0.7
