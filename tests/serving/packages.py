"""Small packaged models, fitted to random numbers."""

import numpy as np

from icuflow.features.definition import define_features
from icuflow.models.data import FitData
from icuflow.serving.package import ModelMetadata, PackagedModel
from icuflow.training.fit import fit_model
from tests.builders import DICTIONARY, make_stays, make_study

FEATURES = [
    {"attributes": ["age", "sex"]},
    {"concepts": ["heart_rate", "lactate", "shock_index"], "window": "6h", "statistics": ["mean"]},
]
OBSERVED_CONCEPTS = ("heart_rate", "sbp", "shock_index")


def fit_package(study, matrix, labels, observed_concepts=(), **options):
    """Fit the first model of `study` to `matrix` and `labels`, and package it with `options`."""
    definition = define_features(study, DICTIONARY, observed_concepts, make_stays(), ())
    fit_data = FitData(matrix.astype(np.float32), labels.astype(np.int8), np.arange(len(labels)), definition.specs)
    model = fit_model(study.fit_configs[0], fit_data, 0).model
    metadata = ModelMetadata(study=study.name, family=study.models[0].name, outcome="hospital_death", lookahead="24h")
    return PackagedModel.from_model(metadata, definition, DICTIONARY, observed_concepts, model, **options)


def fit_heart_rate_package():
    """Return a model whose risk increases with heart rate and age. Lactate is missing and the shock index constant."""
    random = np.random.default_rng(0)
    age, heart_rate = random.normal(60, 15, 600), random.normal(90, 15, 600)
    matrix = np.column_stack([heart_rate, np.full(600, np.nan), np.ones(600), age, np.ones(600)])
    labels = heart_rate + age + random.normal(0, 10, 600) > 165
    study = make_study(features=FEATURES, models=[{"family": "xgboost", "settings": {"trees": 10}}])
    return fit_package(study, matrix, labels, OBSERVED_CONCEPTS)
