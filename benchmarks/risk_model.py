"""A model of the hourly job's features, for the benchmarks that score. It is fitted to random numbers."""

from pathlib import Path

import numpy as np

from benchmarks.harness import INPUT_DIRECTORY, reset_directory
from benchmarks.windows.jobs import HOURLY
from benchmarks.windows.records import CONCEPTS
from icuflow.concepts.dictionary import load_dictionary
from icuflow.features.definition import define_features
from icuflow.models.data import FitData
from icuflow.serving.package import ModelMetadata, PackagedModel
from icuflow.study.loading import load_study
from icuflow.timelines.schema import STAYS_SCHEMA
from icuflow.tracking.flavor import save_model
from icuflow.training.fit import fit_model

_ROWS = 2_000


def save_benchmark_model() -> Path:
    study, dictionary, rng = load_study(HOURLY.build_study()), load_dictionary(), np.random.default_rng(0)
    definition = define_features(study, dictionary, CONCEPTS, STAYS_SCHEMA.empty_table(), ())
    matrix = rng.normal(size=(_ROWS, len(definition.columns))).astype(np.float32)
    labels = (matrix[:, ::10].sum(axis=1) + rng.normal(size=_ROWS) > 4).astype(np.int8)
    columns = definition.specs
    model = fit_model(study.fit_configs[0], FitData(matrix, labels, np.arange(_ROWS), columns), seed=0).model
    metadata = ModelMetadata(study="benchmark", family="xgboost", outcome="hospital_death", lookahead="24h")
    package = PackagedModel.from_model(metadata, definition, dictionary, CONCEPTS, model)
    directory = reset_directory(INPUT_DIRECTORY / "risk-model") / "model"
    save_model(package, directory)
    return directory
