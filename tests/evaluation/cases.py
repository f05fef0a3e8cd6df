"""Simulated held-out predictions and features with known properties."""

import numpy as np
import polars as pl
from scipy.special import expit, logit

from icuflow.evaluation.inputs import Comparator, FeatureSample, HeldOutSamples, ModelRisks
from icuflow.features.specs import FeatureSpec

SITES = ("CCU", "MICU", "SICU")


def make_held_out(stay_count=400, samples=5, sites=SITES, lookahead="24h", seed=0, noise=1.0):
    """Simulate stays sampled every 12 h. A quarter end in the event, and the risk rises as it approaches."""
    rng = np.random.default_rng(seed)
    sample_counts = rng.integers(1, 2 * samples, stay_count)
    stay = np.repeat(np.arange(stay_count), sample_counts)
    hour = 12.0 * (np.arange(stay.size) - np.repeat(sample_counts.cumsum() - sample_counts, sample_counts) + 1)
    hours_to_end = (12.0 * sample_counts + rng.uniform(1, 11, stay_count))[stay] - hour
    hours_to_event = np.where((rng.random(stay_count) < 0.25)[stay], hours_to_end, np.nan)
    label = (hours_to_event <= int(lookahead[:-1])).astype(np.int8)
    severity = rng.normal(size=stay.size) * noise + 1.5 * label + 0.3 * rng.normal(size=stay_count)[stay]
    risk = expit(logit(label.mean()) + (1.5 * severity - 1.125) / (noise**2 + 0.09))
    site = pl.Series(np.array(sites)[rng.integers(len(sites), size=stay_count)][stay])
    points = np.clip(severity + 1.5 * rng.normal(size=stay.size) + 2, 0, 9).round()
    return HeldOutSamples(
        lookahead=lookahead,
        label=label,
        patient=stay,
        stay=stay,
        hour=hour,
        hours_to_event=hours_to_event,
        site=site,
        fold=site,
        models={"xgboost": ModelRisks(risk, expit(0.6 * logit(risk) + 0.5), np.full(stay.size, 0.1))},
        comparators={"mews": Comparator(points, missing=np.full(stay.size, 0.2), missing_inputs=("gcs",))},
        attributes={
            "sex": pl.Series(rng.choice(["F", "M"], stay_count)[stay]),
            "age": pl.Series(rng.uniform(20, 90, stay_count)[stay]),
        },
    )


class KnownLinearModel:
    """A logistic model whose SHAP values are known."""

    def __init__(self, weights):
        self.weights = weights

    def compute_contributions(self, matrix):
        terms = np.nan_to_num(matrix) * list(self.weights.values())
        return np.column_stack([terms, np.full(len(matrix), -2.0)])

    def predict_risk(self, matrix):
        return expit(self.compute_contributions(matrix).sum(axis=1))

    def get_coefficients(self):
        return self.weights

    def count_splits(self):
        return {}


MODEL = KnownLinearModel(
    {"lactate_mean_1h": 1.0, "lactate_mean_1h_lag1": -0.6, "sbp_mean_1h": -0.5, "age": 0.2, "ph_mean_1h": 0}
)
SPECS = (
    FeatureSpec("lactate_mean_1h", "window", "lactate", "mean", "1h"),
    FeatureSpec("lactate_mean_1h_lag1", "window", "lactate", "mean", "1h", lag=1),
    FeatureSpec("sbp_mean_1h", "window", "sbp", "mean", "1h"),
    FeatureSpec("age", "attribute", "age"),
    FeatureSpec("ph_mean_1h", "window", "ph", "mean", "1h"),
)


def make_feature_sample(row_count=900, sites=SITES, lookahead="24h"):
    """Simulate the features of `MODEL`. The first of `sites` has higher blood pressures and no pH."""
    rng = np.random.default_rng(1)
    site = np.array(sites)[np.arange(row_count) % len(sites)]
    values = rng.normal(size=(row_count, 5)).astype(np.float32)
    values[:, 1] = values[:, 0]
    values[site == sites[0], 2] += 1
    values[site == sites[0], 4] = np.nan
    values[rng.random(row_count) < 0.2, 2] = np.nan
    label = (rng.random(row_count) < MODEL.predict_risk(values)).astype(np.int8)
    return FeatureSample(lookahead, values, SPECS, label, np.arange(row_count), pl.Series(site))
