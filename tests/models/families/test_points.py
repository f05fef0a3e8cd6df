from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from icuflow.errors import IcuflowError
from icuflow.severity.catalog import load_score
from icuflow.severity.rules import WindowInput
from icuflow.training.fit import fit_model
from tests.training.cohorts import make_fit_config, make_fit_data

NAMES = ["age", "sex", "ph_min_48h", "ph_max_48h", "bun_max_48h", "sodium_max_48h", "wbc_min_48h", "wbc_mean_48h"]
CUTS = {
    "age": {"worst": "high", "low": 25, "high": 85, "step": 5},
    "ph": {"worst": "low", "low": 6.9, "high": 7.45, "step": 0.05},
}
EXPECTED_RULES = {
    "age": [{"at_least": 75, "points": 7}, {"at_least": 60, "points": 3}],
    "sex": {"M": 2},
    "ph_min_48h": [{"at_most": 7.15, "points": 6}, {"at_most": 7.3, "points": 2}],
    "bun_max_48h": [{"at_least": 40, "points": 4}],
}


def simulate_cohort(patient_count):
    rng = np.random.default_rng(0)
    age, bun, sodium, wbc = rng.uniform([20, 5, 125, 2], [90, 80, 155, 25], (patient_count, 4)).T
    is_male, ph = rng.random(patient_count) < 0.5, rng.uniform(7, 7.5, patient_count)
    bun[rng.random(patient_count) < 0.1] = np.nan
    points = 3 * (age >= 60) + 4 * (age >= 75) + 2 * is_male + 2 * (ph <= 7.3) + 4 * (ph <= 7.15) + 4 * (bun >= 40)
    matrix = np.column_stack([age, is_male, ph, ph + rng.uniform(0, 0.4, patient_count), bun, sodium, wbc, wbc])
    return make_fit_data(matrix, rng.random(patient_count) < expit(points / 4 - 3), NAMES)


@cache
def fit_points_model():
    data = simulate_cohort(30_000)
    return fit_model(make_fit_config("points", settings={"variables": 4, "cuts": CUTS}), data, seed=0).model, data


def save_and_load_score(directory):
    (directory / "score.yaml").write_bytes(fit_points_model()[0].to_files()["score.yaml"])
    return load_score(str(directory / "score.yaml"))


def test_simulated_variables_thresholds_and_points_are_recovered(tmp_path):
    score = save_and_load_score(tmp_path)
    rules = {name: item.rules[0].model_dump(mode="json", exclude_defaults=True) for name, item in score.items.items()}
    assert {name: rule.get("bands") or rule["categories"] for name, rule in rules.items()} == EXPECTED_RULES
    assert (score.risk.intercept, score.risk.slope) == pytest.approx((-3, 0.25), abs=0.05)


def test_the_saved_table_is_a_severity_score_with_the_models_points(tmp_path):
    model, data = fit_points_model()
    age, is_male, ph, _, bun = data.matrix.T[:5]
    inputs = {
        "age": age,
        "sex": np.where(is_male, "M", "F"),
        WindowInput("ph", "min", "48h"): ph,
        WindowInput("bun", "max", "48h"): bun,
    }
    assert np.array_equal(save_and_load_score(tmp_path).compute_points(inputs)[0], model.compute_points(data.matrix))


def test_the_card_lists_every_threshold_and_the_formula():
    card = " ".join(fit_points_model()[0].format_card().split())
    assert "ph, lowest in 48h ≤ 7.3: 2 ≤ 7.15: 6" in card
    assert "sex M: 2" in card
    assert "points / 4)" in card


def test_features_that_no_point_table_can_read_are_rejected():
    data = simulate_cohort(200)
    with pytest.raises(IcuflowError, match=r"statistics: \[min, max\]"):
        fit_model(
            make_fit_config("points"),
            make_fit_data(data.matrix[:, [0, 7]], data.labels, ["age", "wbc_mean_48h"]),
            seed=0,
        )
