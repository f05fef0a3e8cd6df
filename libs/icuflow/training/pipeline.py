"""Fit an uncalibrated model: column selection, preprocessing, tuning, and reduction to the top concepts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from icuflow.models.column_selection import find_dropped_columns
from icuflow.models.data import FitData
from icuflow.models.families.ensemble import EnsembleMember, EnsembleModel
from icuflow.models.families.interface import Estimator
from icuflow.models.preprocessing import Preprocessor, fit_preprocessor
from icuflow.models.weights import compute_training_weights
from icuflow.study.families import get_family
from icuflow.study.models import FitConfig
from icuflow.training.tuning import InnerSplits, find_best_trial

_RANKING_ROW_COUNT = 2000


@dataclass(frozen=True)
class FittedPipeline:
    """A fitted preprocessor and estimator, with the settings that were used."""

    preprocessor: Preprocessor
    estimator: Estimator
    settings: Any
    cross_fitted: np.ndarray | None = None
    """For each training row, the raw output of a model that was trained on the other folds."""

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        """Preprocess `matrix` and return the estimator's raw output for each row."""
        return self.estimator.predict_raw(self.preprocessor.transform(matrix))


def fit_pipeline(
    config: FitConfig, data: FitData, masks: list[np.ndarray], seed: int, cross_fit: bool
) -> FittedPipeline:
    """Fit the preprocessor and estimator of `config` on `data`.

    Args:
        config: The family, settings, preprocessing and tuning.
        data: The training rows.
        masks: The validation rows of each inner split.
        seed: The random seed. Ensemble members use consecutive seeds from this one.
        cross_fit: Whether to compute `cross_fitted`. If so, `masks` must partition the rows.
    """
    data.cache.capacity = len(masks) + (len(masks) > 1)  # one matrix for each split, and that of the refit
    if config.members:
        members = [
            fit_pipeline(member, data, masks, member_seed, cross_fit)
            for member_seed, member in enumerate(config.members, seed)
        ]
        return _build_ensemble(config, members)
    full_model = _fit_tuned(config, data, find_dropped_columns(config.preprocessing, data), masks, seed, cross_fit)
    if config.preprocessing.top_concepts is None:
        return full_model
    dropped: Collection[str] = _find_unimportant_columns(config, full_model, data, seed)
    reduced_model = _fit_tuned(config, data, dropped, masks, seed, cross_fit=False)
    if not cross_fit:
        return reduced_model
    # The ranking depends on the labels, so each fold repeats it on its own training rows.
    raw = np.empty(len(data.labels))
    for mask in masks:
        fold_data = data.select_rows(~mask)
        dropped = find_dropped_columns(config.preprocessing, fold_data)
        ranker = _fit_untuned(config, full_model.settings, fold_data, dropped, seed)
        dropped = _find_unimportant_columns(config, ranker, fold_data, seed)
        model = _fit_untuned(config, reduced_model.settings, fold_data, dropped, seed)
        raw[mask] = model.predict_raw(data.matrix[mask])
    return replace(reduced_model, cross_fitted=raw)


def _build_ensemble(config: FitConfig, pipelines: Sequence[FittedPipeline]) -> FittedPipeline:
    """Combine the members' `pipelines` into one that reads the union of their columns."""
    kept_indices = np.unique(np.concatenate([pipeline.preprocessor.kept_indices for pipeline in pipelines]))
    members = []
    for member, pipeline in zip(config.members, pipelines, strict=True):
        indices = np.searchsorted(kept_indices, pipeline.preprocessor.kept_indices)
        preprocessor = replace(pipeline.preprocessor, kept_indices=indices)
        members.append(EnsembleMember(member.family, preprocessor, pipeline.estimator))
    outputs = [pipeline.cross_fitted for pipeline in pipelines if pipeline.cross_fitted is not None]
    cross_fitted = np.mean(outputs, axis=0) if outputs else None
    return FittedPipeline(Preprocessor(kept_indices), EnsembleModel(tuple(members)), config.settings, cross_fitted)


def _fit_tuned(
    config: FitConfig, data: FitData, dropped: Collection[str], masks: list[np.ndarray], seed: int, cross_fit: bool
) -> FittedPipeline:
    learner_class = get_family(config.family).load_learner()
    if not cross_fit and config.tuning is None and len(learner_class.list_steps(config.settings)) == 1:
        return _fit_untuned(config, config.settings, data, dropped, seed)
    preprocessor, fit_data = _preprocess_data(config, data, dropped, seed)
    splits = InnerSplits(get_family(config.family), fit_data, masks, seed)
    trial = find_best_trial(config.tuning, learner_class.resolve_settings(config.settings, fit_data), splits, seed)
    estimator = trial.estimator or learner_class.train(fit_data, trial.settings, seed)
    cross_fitted = trial.raw[np.argsort(splits.row_indices)] if cross_fit else None
    return FittedPipeline(preprocessor, estimator, trial.settings, cross_fitted)


def _fit_untuned(
    config: FitConfig, settings: Any, data: FitData, dropped: Collection[str], seed: int
) -> FittedPipeline:
    preprocessor, fit_data = _preprocess_data(config, data, dropped, seed)
    learner_class = get_family(config.family).load_learner()
    settings = learner_class.resolve_settings(settings, fit_data)
    return FittedPipeline(preprocessor, learner_class.train(fit_data, settings, seed), settings)


def _preprocess_data(
    config: FitConfig, data: FitData, dropped: Collection[str], seed: int
) -> tuple[Preprocessor, FitData]:
    weights = compute_training_weights(config.weights, data.labels, data.patients, data.weights)
    family = get_family(config.family)
    return fit_preprocessor(config.preprocessing, family, replace(data, weights=weights), dropped, seed)


def _find_unimportant_columns(config: FitConfig, model: FittedPipeline, data: FitData, seed: int) -> set[str]:
    """Return the columns to drop: those that `model` does not use, or outside its top concepts by mean |SHAP|."""
    indices = np.random.default_rng(seed).permutation(len(data.labels))[:_RANKING_ROW_COUNT]
    contributions = model.estimator.compute_contributions(model.preprocessor.transform(data.matrix[indices]))[:, :-1]
    specs = [data.columns[index] for index in model.preprocessor.kept_indices]
    concepts = np.array([spec.concept for spec in specs])
    weights = None if data.weights is None else data.weights[indices]
    importance = {
        concept: np.average(np.abs(contributions[:, concepts == concept].sum(axis=1)), weights=weights)
        for concept in dict.fromkeys(concepts.tolist())
    }
    top_concepts = sorted(importance, key=importance.__getitem__, reverse=True)[: config.preprocessing.top_concepts]
    return {spec.name for spec in data.columns} - {spec.name for spec in specs if spec.concept in top_concepts}
