import numpy as np
import pytest
from scipy.stats import t
from statsmodels.stats.meta_analysis import combine_effects

from icuflow.evaluation.meta_analysis import run_meta_analysis


def simulate_sites(rng, site_count, tau):
    """Return the estimates and variances of sites whose sizes differ up to fourfold, with a true mean of 1.5."""
    variances = 0.01 * 2 ** rng.uniform(-1, 1, site_count)
    return rng.normal(1.5, np.sqrt(tau**2 + variances)), variances


@pytest.mark.parametrize("tau", [0, 0.1, 0.5])
@pytest.mark.parametrize("site_count", [3, 4, 20])
def test_estimates_equal_those_of_statsmodels(site_count, tau):
    effects, variances = simulate_sites(np.random.default_rng(site_count), site_count, tau)
    result = run_meta_analysis(effects, variances)
    expected = combine_effects(effects, variances, method_re="pm", use_t=True)
    _, unscaled_interval, _, scaled_interval = expected.conf_int(use_t=True)
    assert (result.mean, result.tau2) == pytest.approx((expected.mean_effect_re, expected.tau2), rel=1e-4)
    assert result.i2 == pytest.approx(max(expected.i2, 0))
    assert result.interval == pytest.approx(scaled_interval if expected.tau2 else unscaled_interval, rel=1e-4)


def test_prediction_interval_is_students_for_exact_estimates():
    effects = np.array([0.2, 1.1, -0.4, 0.7, 0.3])
    half_width = t.ppf(0.975, 4) * effects.std(ddof=1) * np.sqrt(1 + 1 / 5)
    interval = run_meta_analysis(effects, np.full(5, 1e-12)).prediction_interval
    assert interval == pytest.approx((effects.mean() - half_width, effects.mean() + half_width), rel=5e-3)


def test_equal_effects_have_no_heterogeneity():
    result = run_meta_analysis(np.ones(4), np.full(4, 0.04))
    assert (result.mean, result.tau2, result.i2) == (1, 0, 0)
    assert result.prediction_interval == result.interval == pytest.approx((0.682, 1.318), abs=1e-3)


@pytest.mark.parametrize("tau", [0.1, 0.3], ids=["I2 of 50%", "I2 of 90%"])
@pytest.mark.parametrize("site_count", [4, 8, 20])
def test_prediction_interval_covers_a_new_site_95_percent_of_the_time(site_count, tau):
    rng = np.random.default_rng(0)
    intervals = [run_meta_analysis(*simulate_sites(rng, site_count, tau)).prediction_interval for _ in range(200)]
    low, high = np.array(intervals).T[:, :, None]
    new_sites = rng.normal(1.5, tau, (200, 100))
    assert ((low < new_sites) & (new_sites < high)).mean() == pytest.approx(0.95, abs=0.025)
