import numpy as np
import pytest

from icuflow.errors import IcuflowError
from icuflow.models.column_selection import find_dropped_columns
from icuflow.study.models import Preprocessing
from tests.training.cohorts import make_fit_data

ROW_INDICES = np.arange(200)
A, B, C = np.random.default_rng(0).normal(size=(3, len(ROW_INDICES)))


def run_filters(columns, patients=None, **settings):
    data = make_fit_data(np.column_stack(list(columns.values())), ROW_INDICES % 2, list(columns), patients)
    return find_dropped_columns(Preprocessing(**settings), data)


def test_a_column_a_concept_or_a_pattern_can_be_excluded():
    columns = dict.fromkeys(["age", "sbp_min_1h", "sbp_max_1h", "ph_count_1h", "ph_min_1h"], A)
    assert set(columns) - set(run_filters(columns, leave_out=("age", "sbp", "*_count_*"))) == {"ph_min_1h"}


def test_excluding_an_unknown_name_is_rejected():
    with pytest.raises(IcuflowError, match="did you mean 'age'"):
        run_filters({"age": A}, leave_out=("agee",))


def test_a_column_is_dropped_only_above_the_maximum_fraction_of_missing_values():
    columns = {"at_limit": np.where(ROW_INDICES < 20, np.nan, A), "above_limit": np.where(ROW_INDICES < 21, np.nan, A)}
    assert run_filters(columns, max_missing=0.1) == {"above_limit": "too often missing"}


def test_a_column_that_describes_one_patient_is_always_dropped():
    columns = {"age": A, "rare": np.where(ROW_INDICES < 10, B, np.nan)}
    assert run_filters(columns, patients=ROW_INDICES // 10) == {"rare": "hardly ever measured"}


def test_near_constant_columns_are_dropped():
    columns = {
        "constant": 0 * A,
        "rare": ROW_INDICES < 5,
        "common": ROW_INDICES < 40,
        "varied": np.where(ROW_INDICES < 40, A, 0),
    }
    assert set(run_filters(columns, drop_near_constant=True)) == {"constant", "rare"}


def test_of_a_correlated_pair_the_column_with_the_larger_mean_correlation_is_dropped():
    columns = {
        "mixture": A + 0.4 * B,
        "shifted": np.where(ROW_INDICES % 3, 1000 + A, np.nan),
        "other": B,
        "independent": C,
    }
    assert run_filters(columns, max_correlation=0.8) == {"mixture": "correlated with another"}


def test_entry_density_counts_measurements_not_carried_values():
    columns = {
        "age": A,
        "ph_last_24h": B,
        "ph_count_24h": ROW_INDICES % 2,
        "crp_last_24h": C,
        "crp_count_24h": ROW_INDICES % 4 == 0,
    }
    assert set(run_filters(columns, patients=ROW_INDICES // 8, min_entry_density=0.33)) == {
        "crp_last_24h",
        "crp_count_24h",
    }


def test_entry_density_without_counts_names_the_missing_statistic():
    with pytest.raises(IcuflowError, match="needs the `count` statistic"):
        run_filters({"ph_last_24h": A}, min_entry_density=0.33)


def test_dropping_every_column_is_rejected_with_the_reason():
    with pytest.raises(IcuflowError, match=r"No feature is left.*hardly ever measured"):
        run_filters({"ph_last_24h": A * np.nan})
