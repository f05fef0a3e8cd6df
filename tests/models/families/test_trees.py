import numpy as np
import pytest
import shap
import xgboost
from sklearn.ensemble import RandomForestClassifier

from icuflow.models.data import MIN_PATIENT_COUNT
from icuflow.models.families import boosting
from icuflow.models.families.boosting import XGBoostLearner, build_booster_parameters
from icuflow.models.families.forest import RandomForestLearner
from icuflow.models.families.trees import MIN_FLAT_ROW_COUNT, TreeModel, extract_trees
from icuflow.study.families import ForestSettings, XGBoostSettings
from tests.training.cohorts import make_cohort, make_fit_data

TEST_MATRIX = make_cohort(300, seed=1).matrix


def test_the_stored_forest_predicts_and_explains_as_scikit_learns_does():
    data = make_cohort()
    estimator = RandomForestLearner.train(data, ForestSettings(trees=15), seed=3)
    forest = RandomForestClassifier(15, max_depth=10, min_samples_leaf=10, random_state=3).fit(data.matrix, data.labels)
    matrix = np.vstack([TEST_MATRIX, data.matrix])
    assert estimator.predict_raw(matrix) == pytest.approx(forest.predict_proba(matrix)[:, 1], abs=1e-6)
    complete = np.nan_to_num(TEST_MATRIX[:50], nan=100)
    expected = shap.TreeExplainer(forest).shap_values(complete)[:, :, 1]
    assert estimator.compute_contributions(complete)[:, :-1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_a_large_matrix_is_predicted_with_the_same_bits_as_by_xgboost(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(MIN_FLAT_ROW_COUNT + seed, rng.integers(2, 9))).round(seed % 3).astype(np.float32)
    matrix[rng.random(matrix.shape) < rng.choice([0, 0.3])] = np.nan
    labels = (matrix[:, 0] + rng.normal(size=len(matrix)) > 1) ^ np.isnan(matrix[:, 1])
    parameters = {
        "objective": rng.choice(["binary:logistic", "reg:squarederror"]),
        "tree_method": rng.choice(["hist", "exact"]),  # `exact` with `gamma` leaves deleted nodes in a tree
        "gamma": rng.choice([0, 2, 1e9], p=[0.45, 0.45, 0.1]),
        "max_depth": int(rng.integers(1, 12)),
        "nthread": 1,
    }
    model = TreeModel.from_booster(xgboost.train(parameters, xgboost.DMatrix(matrix[:1000], labels[:1000]), 15))
    thresholds = [value for tree in extract_trees(model.booster) for value in tree.split_conditions]
    matrix[:500] = rng.choice([*filter(np.isfinite, thresholds), np.nan, 3e38, -3e38], matrix[:500].shape)
    assert np.array_equal(model.predict_raw(matrix), model.booster.inplace_predict(matrix, predict_type="margin"))


def test_boosting_equals_xgboosts_own_training():
    data = make_cohort()
    settings = XGBoostLearner.resolve_settings(XGBoostSettings(trees=20, min_child_weight=3), data)
    parameters = build_booster_parameters(settings, seed=3) | {"objective": "binary:logistic", "nthread": 1}
    expected = xgboost.train(parameters, xgboost.QuantileDMatrix(data.matrix, data.labels, max_bin=64), 20)
    estimator = XGBoostLearner.train(data, settings, seed=3)
    assert np.array_equal(
        estimator.predict_raw(TEST_MATRIX), expected.inplace_predict(TEST_MATRIX, predict_type="margin")
    )


@pytest.mark.parametrize(
    ("learner_class", "settings"),
    [
        (RandomForestLearner, ForestSettings(trees=10, min_samples_leaf=1, max_depth=20)),
        (XGBoostLearner, XGBoostSettings(trees=10, max_depth=10, min_child_weight=0, reg_lambda=0, colsample_bytree=1)),
    ],
)
def test_no_leaf_describes_a_single_patient_regardless_of_their_row_count(learner_class, settings):
    data = make_cohort(150, 20)
    model = learner_class.train(data, settings, seed=0)
    leaves = model.booster.predict(xgboost.DMatrix(data.matrix), pred_leaf=True)
    patient_counts = [len(set(data.patients[tree == leaf])) for tree in leaves.T for leaf in np.unique(tree)]
    assert len(patient_counts) > 100
    assert min(patient_counts) >= MIN_PATIENT_COUNT
    assert model.compute_contributions(TEST_MATRIX).sum(axis=1) == pytest.approx(
        model.predict_raw(TEST_MATRIX), abs=1e-5
    )


def test_a_rare_indicator_absent_from_the_binning_sample_is_still_learned(monkeypatch):
    monkeypatch.setattr(boosting, "_BINNING_ROW_COUNT", 100)
    data = make_cohort(1000)
    flagged_indices = np.flatnonzero((data.labels == 1) & (np.arange(1000) % 11 > 0))[:40]
    data.matrix[:, 0] = np.isin(np.arange(1000), flagged_indices)
    settings = XGBoostLearner.resolve_settings(XGBoostSettings(trees=20, colsample_bytree=1), data)
    assert XGBoostLearner.train(data, settings, seed=0).count_splits()[0] > 0


def test_a_sparse_column_of_a_large_matrix_gets_all_its_bins():
    data = make_cohort(30_000)
    data.matrix[:, 0] = np.where(np.arange(30_000) < 600, np.arange(30_000), np.nan)
    data.matrix[:, 1] = np.nan
    offsets, edges = boosting._build_quantile_matrix(data, 64).get_quantile_cut()
    inner_edges = edges[offsets[0] + 1 : offsets[1] - 1]
    assert inner_edges == pytest.approx(np.linspace(0, 600, 65)[1:-1], abs=10)


@pytest.mark.parametrize(
    ("event_patient_count", "column_count", "settings", "expected"),
    [
        (5, 99, {}, (3, 0.08)),
        (5, 100, {"early_stopping": 0}, (3, 0.08)),
        (5, 100, {"max_depth": 6, "learning_rate": 0.3}, (6, 0.3)),
        (999, 100, {}, (3, 0.04)),
        (1000, 100, {}, (4, 0.04)),
        (1500, 100, {}, (4, 0.08)),
        (3000, 100, {}, (5, 0.08)),
    ],
)
def test_default_depth_and_learning_rate_follow_the_data(event_patient_count, column_count, settings, expected):
    patients, names = np.arange(8000) // 2, [f"input{index}" for index in range(column_count)]
    data = make_fit_data(np.zeros((len(patients), column_count)), patients < event_patient_count, names, patients)
    resolved = XGBoostLearner.resolve_settings(XGBoostSettings(**settings), data)
    assert (resolved.max_depth, resolved.learning_rate) == expected
