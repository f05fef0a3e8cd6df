"""Aggregate explanations of a model: SHAP values, partial dependence, coefficients and split counts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Protocol

import numpy as np

from icuflow.evaluation.inputs import FeatureSample, FloatArray, IntArray
from icuflow.evaluation.masking import round_share, round_significant
from icuflow.evaluation.results import Results, Row
from icuflow.study.evaluation import Evaluation

_DEPENDENCE_POINT_COUNT = 15
_DEPENDENCE_SAMPLE_COUNT = 300


class Explainable(Protocol):
    """The methods of `RiskModel` that explanations use."""

    def predict_risk(self, matrix: FloatArray, /) -> FloatArray: ...
    def compute_contributions(self, matrix: FloatArray, /) -> FloatArray: ...
    def get_coefficients(self) -> Mapping[str, float]: ...
    def count_splits(self) -> Mapping[str, float]: ...


def explain_model(name: str, model: Explainable, sample: FeatureSample, settings: Evaluation) -> Results:
    """Return the `importance`, `shap_by_value`, `partial_dependence` and `parameters` tables of `model`.

    `name` fills the `predictor` column, and `sample` must have the model's columns in the model's order. The result
    is empty if `settings` disables explanations or if fewer than `settings.mask_below` patients are sampled.
    """
    if (config := settings.explanations) is None:
        return Results()
    row_indices = np.random.default_rng(0).permutation(len(sample.values))[: config.samples]
    values, patient = sample.values[row_indices], sample.patient[row_indices]
    if np.unique(patient).size < max(settings.mask_below, 1):
        return Results()
    shap = model.compute_contributions(values)[:, :-1].astype(np.float64)
    importances = np.abs(shap).mean(axis=0)
    ranking = [index for index in np.argsort(-importances, kind="stable") if importances[index] > 0]
    feature_rows = (
        {"level": "feature", "name": sample.columns[index], "mean_abs_shap": importances[index]} for index in ranking
    )
    return Results.from_rows(
        {"lookahead": sample.lookahead, "predictor": name},
        importance=[*feature_rows, *_rank_concepts(shap, sample)],
        shap_by_value=(
            {"feature": sample.columns[index]} | row
            for index in ranking[: config.features]
            for row in _summarize_shap_by_value(values[:, index], shap[:, index], patient, settings.mask_below)
        ),
        partial_dependence=(
            {"feature": sample.columns[index]} | row
            for index in ranking[: config.partial_dependence]
            for row in _compute_partial_dependence(model, values, index, patient, settings.mask_below)
        ),
        parameters=(
            {"measure": measure, "feature": feature, "value": float(value)}
            for measure, parameters in (("coefficient", model.get_coefficients()), ("splits", model.count_splits()))
            for feature, value in sorted(parameters.items(), key=lambda item: -abs(item[1]))
        ),
    )


def _rank_concepts(shap: FloatArray, sample: FeatureSample) -> list[Row]:
    """Rank concepts by mean absolute `shap`, summing their columns first so that a value and its lag can cancel."""
    column_indices = defaultdict(list)
    for index, spec in enumerate(sample.specs):
        column_indices[spec.concept].append(index)
    importances = {concept: np.abs(shap[:, indices].sum(axis=1)).mean() for concept, indices in column_indices.items()}
    ranking = sorted(importances.items(), key=lambda item: -item[1])
    return [{"level": "concept", "name": concept, "mean_abs_shap": value} for concept, value in ranking if value > 0]


def _summarize_shap_by_value(values: FloatArray, shap: FloatArray, patient: IntArray, mask_below: int) -> Iterator[Row]:
    """Summarize `shap` where `values` is missing and in up to ten of its quantile bins: an aggregated beeswarm plot."""
    indices = np.flatnonzero(~np.isnan(values))
    sorted_values = np.sort(values[indices])
    # Equal values share a rank, so that they always fall in the same bin.
    min_ranks, max_ranks = (np.searchsorted(sorted_values, values[indices], side) for side in ("left", "right"))
    ranks = (min_ranks + max_ranks) / max(2 * indices.size, 1)
    bin_count = int(np.clip(np.unique(patient[indices]).size // max(2 * mask_below, 1), 1, 10))
    bins: list[tuple[IntArray, float | None]] = [(np.flatnonzero(np.isnan(values)), None)]
    for low, high in pairwise(np.linspace(0, 1, bin_count + 1)):
        if (in_bin := (ranks > low) & (ranks <= high)).any():
            bins.append((indices[in_bin], round_share(ranks[in_bin].mean(), indices.size, mask_below)))
    for row_indices, mean_rank in bins:
        if np.unique(patient[row_indices]).size >= max(mask_below, 1):
            p10, p90 = np.quantile(shap[row_indices], [0.1, 0.9])
            share = round_share(row_indices.size / values.size, values.size, mask_below)
            yield {"rank": mean_rank, "share": share, "mean": shap[row_indices].mean(), "p10": p10, "p90": p90}


def _compute_partial_dependence(
    model: Explainable, values: FloatArray, column_index: int, patient: IntArray, mask_below: int
) -> Iterator[Row]:
    """Yield the mean risk with column `column_index` set to each point of a grid over its central 90% of values."""
    has_value = ~np.isnan(values[:, column_index])
    if np.unique(patient[has_value]).size < max(mask_below, 1):
        return
    probabilities = np.linspace(0.05, 0.95, _DEPENDENCE_POINT_COUNT)
    quantiles = np.quantile(values[has_value, column_index], probabilities, method="nearest")
    grid = np.unique([round_significant(value) for value in quantiles])
    matrix = np.tile(values[:_DEPENDENCE_SAMPLE_COUNT], (grid.size, 1))
    matrix[:, column_index] = np.repeat(grid, len(matrix) // grid.size)
    for value, risk in zip(grid, model.predict_risk(matrix).reshape(grid.size, -1).mean(axis=1), strict=True):
        yield {"value": value, "risk": risk}
