from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, spearmanr

from icuflow.evaluation.site_shift import describe_features, run_ks_test
from icuflow.study.evaluation import Evaluation
from tests.evaluation.cases import make_feature_sample

SAMPLE = make_feature_sample()
RESULTS = describe_features(SAMPLE, Evaluation())
TIED_VALUES = st.lists(st.integers(0, 8), min_size=2, max_size=30)


@given(TIED_VALUES, TIED_VALUES)
def test_ks_statistic_matches_scipy_with_ties(site_values, other_values):
    ks, _ = run_ks_test(np.sort(site_values), np.sort(site_values + other_values))
    assert ks == pytest.approx(ks_2samp(site_values, other_values, method="asymp").statistic)


@pytest.mark.parametrize(("size", "shift"), [(20, 0.7), (60, 0.3), (300, 0.1)])
def test_ks_p_value_approximates_the_exact_p_value(size, shift):
    rng = np.random.default_rng(size)
    site_values, other_values = rng.normal(shift, size=size), rng.normal(size=700)
    _, p_value = run_ks_test(np.sort(site_values), np.sort(np.concatenate([site_values, other_values])))
    assert p_value == pytest.approx(ks_2samp(site_values, other_values, method="exact").pvalue, rel=0.15, abs=0.002)


@pytest.mark.parametrize("samples", ["all", "event"])
def test_injected_shift_ranks_first(samples):
    first_row = RESULTS.select("site_shift", samples=samples).row(0, named=True)
    assert (first_row["site"], first_row["feature"]) == ("CCU", "sbp_mean_1h")
    assert first_row["p_value"] < first_row["q_value"] < 0.05
    assert set(RESULTS.select("distributions", samples=samples)["feature"]) == {"sbp_mean_1h"}


def test_repeated_samples_of_a_patient_do_not_change_the_result():
    indices = np.repeat(np.arange(SAMPLE.label.size), 5)
    columns = {name: getattr(SAMPLE, name)[indices] for name in ("values", "label", "patient", "site")}
    assert describe_features(replace(SAMPLE, **columns), Evaluation())["site_shift"].equals(RESULTS["site_shift"])


def test_correlations_use_pairwise_complete_patients():
    actual = RESULTS.select("correlations", feature="sbp_mean_1h", other="age")["spearman"].item()
    assert actual == pytest.approx(spearmanr(SAMPLE.values[:, 2], SAMPLE.values[:, 3], nan_policy="omit").statistic)


def test_single_site_has_no_shift():
    sample = replace(SAMPLE, site=pl.Series(["only"] * SAMPLE.label.size))
    assert describe_features(sample, Evaluation())["site_shift"].is_empty()
