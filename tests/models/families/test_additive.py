import numpy as np
import pytest
from scipy.special import expit

from icuflow.training.fit import fit_model
from tests.training.cohorts import make_fit_config, make_fit_data


def test_risk_can_rise_at_both_extremes_and_outliers_are_clipped():
    rng = np.random.default_rng(0)
    sodium = rng.normal(140, 5, 4000)
    data = make_fit_data(sodium[:, None], rng.random(4000) < expit(np.abs(sodium - 140) / 4 - 3), ["sodium_last_24h"])
    model = fit_model(make_fit_config("additive"), data, seed=0).model
    low, normal, high, extreme, outlier, missing = model.predict_raw(
        np.array([[132], [140], [148], [160], [1e6], [np.nan]])
    )
    assert (low, normal, high) == pytest.approx((-1, -3, -1), abs=0.3)
    assert outlier == extreme
    assert missing == pytest.approx(normal, abs=0.05)
