import numpy as np
import pytest

from icuflow.models.imputation import MAX_DONOR_COUNT, PATIENTS_PER_DONOR, fit_donors
from icuflow.models.preprocessing import Preprocessor, fit_preprocessor
from icuflow.study.families import get_family
from icuflow.study.models import Preprocessing
from tests.training.cohorts import make_cohort, make_fit_data


def fit_and_reload(data, family="xgboost", **settings):
    preprocessor, transformed = fit_preprocessor(Preprocessing(**settings), get_family(family), data, (), seed=0)
    return Preprocessor.from_bytes(preprocessor.to_bytes()), transformed


@pytest.mark.parametrize(
    ("impute", "expected"),
    [("auto", [np.nan] * 4), ("median", [7.25, 1, 0.5, 3.5]), ("normal", [7.4, 1, 0, 3.5])],
)
def test_missing_values_get_the_median_the_mode_or_the_normal_value(impute, expected):
    names = ["ph_min_0p5h", "class", "ph_min_0p5h_diff1", "weight"]
    rows = [[7.0, 1, 0.5, 1.5], [7.2, 1, 0.5, 2.5], [7.3, 3, 0.5, 4.5], [7.35, 4, 0.5, 99.5]]
    preprocessor, _ = fit_and_reload(make_fit_data(rows, [0, 1, 0, 1], names, normals={"ph": 7.4}), impute=impute)
    assert preprocessor.transform(np.full((1, 4), np.nan, np.float32))[0] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("impute", ["auto", "knn"])
def test_linear_families_get_standardized_rows_and_new_rows_get_the_same_steps(impute):
    data = make_cohort()
    original = data.matrix.copy()
    preprocessor, transformed = fit_and_reload(data, "lasso", impute=impute)
    assert transformed.matrix.mean(axis=0) == pytest.approx(0, abs=1e-4)
    assert transformed.matrix.std(axis=0) == pytest.approx(1, abs=1e-4)
    assert np.array_equal(preprocessor.transform(data.matrix[:7]), transformed.matrix[:7])
    assert np.array_equal(data.matrix, original, equal_nan=True)


def test_knn_recovers_a_value_from_correlated_columns():
    rng = np.random.default_rng(0)
    complete = (rng.normal(size=(2000, 1)) + 0.2 * rng.normal(size=(2000, 4))) * [1, 10, 100, 1000]
    is_missing = rng.random(complete.shape) < 0.15
    _, transformed = fit_and_reload(
        make_fit_data(np.where(is_missing, np.nan, complete), np.zeros(2000), list("abcd")), impute="knn"
    )
    errors = np.abs(transformed.matrix - complete) / complete.std(axis=0)
    assert errors[is_missing].mean() < 0.3  # the median's is 0.8
    assert errors[~is_missing].max() < 1e-6


def test_a_donor_averages_at_least_ten_patients_regardless_of_their_row_counts():
    patients = np.repeat(np.arange(100), 12)
    rare_column = np.where(patients < 9, 1.0, np.nan)
    data = make_fit_data(
        np.c_[np.eye(100)[patients], rare_column], patients % 2, [f"c{n}" for n in range(101)], patients
    )
    donors = fit_donors(data, neighbor_count=5, seed=0).values
    assert donors[:, :100].max() <= 1 / PATIENTS_PER_DONOR
    assert np.isnan(donors[:, 100]).all()


def test_the_number_of_donors_is_bounded():
    assert len(fit_donors(make_cohort(30_000), neighbor_count=5, seed=0).values) == MAX_DONOR_COUNT
