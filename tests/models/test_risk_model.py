import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from icuflow.errors import IcuflowError
from icuflow.models.calibration import Calibrator
from icuflow.models.lookahead_group import LookaheadGroup
from icuflow.models.risk_model import RiskModel
from icuflow.serving.package import PackagedModel
from icuflow.study.families import list_families
from icuflow.training.fit import fit_model
from tests.serving.packages import fit_heart_rate_package
from tests.training.cohorts import NAMES, make_cohort, make_fit_config

TEST_COHORT = make_cohort(3000, seed=1)
for_each_family = pytest.mark.parametrize("family", list_families())


def fit_family(family):
    config = make_fit_config(family, preprocessing={"leave_out": ["sodium"]}, weights={"classes": True})
    return fit_model(config, make_cohort(), seed=0)


get_cached_fit = cache(fit_family)
get_cached_package = cache(fit_heart_rate_package)


@for_each_family
def test_new_patients_are_ranked_well_and_class_weights_do_not_inflate_their_risks(family):
    model = get_cached_fit(family).model
    risk = model.predict_risk(TEST_COHORT.matrix)
    assert roc_auc_score(TEST_COHORT.labels, risk) > 0.78
    assert risk.mean() == pytest.approx(TEST_COHORT.labels.mean(), abs=0.04)
    assert model.to_probability(model.predict_raw(TEST_COHORT.matrix)).mean() > TEST_COHORT.labels.mean() + 0.08


@for_each_family
def test_a_reloaded_model_gives_the_same_risks(family):
    model = get_cached_fit(family).model
    for reloaded in RiskModel.from_files(model.to_files()), pickle.loads(pickle.dumps(get_cached_fit(family))).model:
        assert np.array_equal(reloaded.predict_risk(TEST_COHORT.matrix), model.predict_risk(TEST_COHORT.matrix))
        assert reloaded.threshold == model.threshold


@for_each_family
def test_a_reloaded_package_projects_with_the_model_of_another_lookahead(family, tmp_path):
    model, matrix = get_cached_fit(family).model, TEST_COHORT.matrix[:200]
    other_model = replace(model, calibrator=Calibrator(slope=2))
    group = LookaheadGroup("24h", {"0.5h": other_model, "24h": model})
    get_cached_package().replace_group(group).save(tmp_path / "package")
    shorter_risks, risks = other_model.predict_risk(matrix), model.predict_risk(matrix)
    assert (shorter_risks > risks).any()
    projected_risks = PackagedModel.load(tmp_path / "package").group.predict_risk(matrix)
    np.testing.assert_allclose(projected_risks, np.maximum(risks, (shorter_risks + risks) / 2))


@for_each_family
def test_contributions_add_up_to_the_raw_output_and_skip_unused_columns(family):
    model = get_cached_fit(family).model
    values = model.compute_contributions(TEST_COHORT.matrix[:200])
    assert values.sum(axis=1) == pytest.approx(model.predict_raw(TEST_COHORT.matrix[:200]), abs=1e-4)
    assert not values[:, NAMES.index("sodium_max_24h")].any()
    assert NAMES[values[:, :-1].std(axis=0).argmax()] == "lactate_max_24h"


@for_each_family
def test_the_same_seed_gives_the_same_files_on_any_number_of_threads(family):
    with threadpool_limits(4):
        assert fit_family(family).model.to_files() == get_cached_fit(family).model.to_files()


@for_each_family
def test_no_rows_one_row_and_a_row_of_nans_can_be_scored(family):
    model = get_cached_fit(family).model
    assert model.predict_risk(TEST_COHORT.matrix[:0]).shape == (0,)
    assert model.predict_risk(TEST_COHORT.matrix[5:6])[0] == pytest.approx(
        model.predict_risk(TEST_COHORT.matrix)[5], rel=1e-12
    )
    assert 0 < model.predict_risk(np.full((1, len(NAMES)), np.nan))[0] < 1


def test_linear_models_give_coefficients_and_trees_give_split_counts():
    linear_model, tree_model = get_cached_fit("lasso").model, get_cached_fit("xgboost").model
    assert linear_model.get_coefficients()["lactate_max_24h"] > 0 > linear_model.get_coefficients()["sbp_max_24h"]
    assert tuple(tree_model.count_splits()) == tree_model.used_columns
    assert sum(tree_model.count_splits().values()) == str(tree_model.estimator.booster.get_dump()).count("yes=")
    assert linear_model.count_splits() == tree_model.get_coefficients() == {}


def test_rows_of_another_width_are_rejected():
    with pytest.raises(IcuflowError, match="rows of 6 features"):
        get_cached_fit("lasso").model.predict_risk(TEST_COHORT.matrix[:, :5])


def test_a_model_of_an_unregistered_family_is_rejected():
    files = get_cached_fit("lasso").model.to_files()
    files["model.json"] = files["model.json"].replace(b"lasso", b"uninstalled")
    with pytest.raises(IcuflowError, match="family 'uninstalled' is not registered"):
        RiskModel.from_files(files)


@for_each_family
def test_only_a_family_that_declares_points_computes_them(family):
    assert (get_cached_fit(family).model.compute_points(TEST_COHORT.matrix) is not None) == (family == "points")


def test_a_later_format_is_rejected():
    files = get_cached_fit("lasso").model.to_files()
    files["model.json"] = json.dumps(json.loads(files["model.json"]) | {"format_version": 2}).encode()
    with pytest.raises(IcuflowError, match="another version"):
        RiskModel.from_files(files)


@pytest.mark.parametrize("name", ["model.json", "preprocessing.npz", "booster.ubj"])
def test_a_truncated_file_is_rejected(name):
    files = get_cached_fit("xgboost").model.to_files()
    with pytest.raises(IcuflowError, match="incomplete or damaged"):
        RiskModel.from_files(files | {name: files[name][:50]})
