"""Small simulated cohorts for the tests of one fit."""

import numpy as np
from scipy.special import expit

from icuflow.features.specs import FeatureSpec
from icuflow.models.data import FitData
from icuflow.study.models import ModelingSettings

CONCEPTS = ("lactate", "sbp", "sodium", "glucose", "wbc")
NAMES = ("age", *(f"{concept}_max_24h" for concept in CONCEPTS))

FAST_SETTINGS = {"random_forest": {"trees": 20}, "mlp": {"layers": [8, 4], "learning_rate": 0.02}}


def make_fit_config(family="xgboost", *, calibration="isotonic", threshold="sensitivity", **model):
    model = {"family": family, "settings": FAST_SETTINGS.get(family, {})} | model
    if family == "sklearn":
        model.setdefault("estimator", "sklearn.linear_model.LogisticRegression")
    return ModelingSettings.parse(
        {"models": [model], "calibration": calibration, "threshold": threshold}, "test"
    ).fit_configs[0]


def make_feature_spec(name, normals=None):
    """Build a specification from test shorthand: `concept_statistic_window[_lagN|_diffN]`, or an attribute's name."""
    concept, *fields = name.split("_")
    if len(fields) < 2:
        return FeatureSpec(name, "level" if fields else "attribute", concept)
    statistic, window, shift = [*fields, ""][:3]
    lag, difference = (int(shift.removeprefix(key)) if shift.startswith(key) else 0 for key in ("lag", "diff"))
    spec = FeatureSpec(name, "window", concept, statistic, window.replace("p", "."), lag, difference)
    return spec.with_concept_normal((normals or {}).get(concept))


def make_fit_data(matrix, labels, names, patients=None, normals=None):
    columns = tuple(make_feature_spec(name, normals) for name in names)
    patients = np.arange(len(labels)) if patients is None else patients
    return FitData(np.asarray(matrix, np.float32), np.asarray(labels, np.int8), np.asarray(patients), columns)


def make_cohort(patients=800, rows_each=1, seed=0, missing=0.1):
    """Risk rises with age and lactate and falls with sbp. The other three columns are noise."""
    generator = np.random.default_rng(seed)
    latent_values = generator.normal(size=(patients, len(NAMES)))
    labels = generator.random(patients) < expit(latent_values[:, :3] @ [0.8, 1.5, -1.0] - 2)
    patient_indices = np.repeat(np.arange(patients), rows_each)
    matrix = (latent_values[patient_indices] + 0.1 * generator.normal(size=(len(patient_indices), len(NAMES)))) * [
        12,
        1,
        20,
        4,
        30,
        3,
    ]
    matrix += [60, 4, 120, 140, 130, 10]
    matrix[:, 1:][generator.random((len(patient_indices), len(CONCEPTS))) < missing] = np.nan
    return make_fit_data(matrix, labels[patient_indices], NAMES, patient_indices)
