"""Screening for a points score: the candidate variables, and the thresholds that each may use."""

from dataclasses import dataclass

import numpy as np

from icuflow.errors import IcuflowError
from icuflow.features.specs import FeatureSpec
from icuflow.models.data import MIN_PATIENT_COUNT, FitData
from icuflow.models.imputation import compute_typical_values
from icuflow.study.families import PointsSettings

_TABLE_STATISTICS = ("min", "max", "last", "sum")

_FOREST_ROW_COUNT = 2000
_MAX_ROUND_CUT_COUNT = 20


@dataclass(frozen=True)
class CandidateVariable:
    """A column that passed the screening, with its direction and thresholds."""

    column_index: int
    high_is_worse: bool
    cuts: tuple[float, ...]
    """From mild to severe."""

    def compute_indicators(self, matrix: np.ndarray) -> np.ndarray:
        """Return whether each row of `matrix` reaches each cut. A missing value reaches none."""
        compare = np.greater_equal if self.high_is_worse else np.less_equal
        return compare(matrix[:, [self.column_index]], np.array(self.cuts, np.float32))


def select_candidates(data: FitData, settings: PointsSettings, seed: int) -> list[CandidateVariable]:
    """Return up to `settings.variables` candidate variables from `data`.

    Each concept is represented by its best column. Concepts are ordered by the sum of their ranks in AUROC and in the
    importance of a random forest, which is seeded with `seed`.

    Raises:
        IcuflowError: If no window column has a statistic that a point table supports.
    """
    from scipy.stats import rankdata
    from sklearn.ensemble import RandomForestClassifier

    aurocs, indices, directions = map(np.array, zip(*_find_best_columns(data, settings), strict=True))
    selected = np.arange(len(indices))
    if len(indices) > settings.variables:
        row_count = min(len(data.labels), _FOREST_ROW_COUNT)
        forest = RandomForestClassifier(min_samples_leaf=10, max_samples=row_count, random_state=seed)
        forest.fit(_impute_typical(data.matrix[:, indices]), data.labels, data.weights)
        ranks = rankdata(aurocs) + rankdata(forest.feature_importances_)
        selected = np.sort(np.lexsort((-aurocs, -ranks))[: settings.variables])
    return [_build_candidate(data, settings, int(indices[index]), bool(directions[index])) for index in selected]


def _find_best_columns(data: FitData, settings: PointsSettings) -> list[tuple[float, int, bool]]:
    """Return each concept's best AUROC, the index of that column, and whether high values are worse."""
    from sklearn.metrics import roc_auc_score

    best_by_concept: dict[str, tuple[float, int, bool]] = {}
    for index in _list_usable_columns(data.columns):
        concept = data.columns[index].concept
        auroc = roc_auc_score(data.labels, _impute_typical(data.matrix[:, [index]])[:, 0], sample_weight=data.weights)
        high_is_worse = settings.cuts[concept].worst == "high" if concept in settings.cuts else auroc >= 0.5
        directed_auroc = auroc if high_is_worse else 1 - auroc
        if concept not in best_by_concept or directed_auroc > best_by_concept[concept][0]:
            best_by_concept[concept] = directed_auroc, index, high_is_worse
    return list(best_by_concept.values())


def _list_usable_columns(columns: tuple[FeatureSpec, ...]) -> list[int]:
    # The 0/1 columns of a text attribute are excluded, because they do not record the text that a point table needs.
    attribute_indices, window_indices = [], []
    for index, column in enumerate(columns):
        if column.kind == "attribute" and column.name == column.concept:
            attribute_indices.append(index)
        elif column.statistic in _TABLE_STATISTICS and not column.is_shifted:
            window_indices.append(index)
    if not window_indices and len(attribute_indices) < len(columns):
        raise IcuflowError(
            f"A points score reads the statistics {', '.join(_TABLE_STATISTICS)}, and the features have none of them. "
            "Add `statistics: [min, max]`."
        )
    return attribute_indices + window_indices


def _impute_typical(matrix: np.ndarray) -> np.ndarray:
    """Impute typical values, or 0 in a column without any, as a rare column can be in an inner fold."""
    matrix = np.where(np.isnan(matrix).all(axis=0), 0, matrix)
    return np.where(np.isnan(matrix), compute_typical_values(matrix), matrix)


def _build_candidate(data: FitData, settings: PointsSettings, index: int, high_is_worse: bool) -> CandidateVariable:
    configured_cuts = settings.cuts.get(data.columns[index].concept)
    cuts = configured_cuts.values if configured_cuts else _choose_round_cuts(data.matrix[:, index])
    cuts.sort(reverse=not high_is_worse)
    indicators = CandidateVariable(index, high_is_worse, tuple(cuts)).compute_indicators(data.matrix)
    row_counts = indicators.sum(axis=0)
    # Identical indicators would split one coefficient, and both parts could then round to 0.
    is_useful = (np.diff(row_counts, append=0) < 0) & (row_counts < len(indicators))
    is_useful &= np.count_nonzero(data.sum_by_patient(indicators), axis=0) >= MIN_PATIENT_COUNT
    return CandidateVariable(index, high_is_worse, tuple(np.array(cuts)[is_useful].tolist()))


def _choose_round_cuts(values: np.ndarray) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten, between the 1st and 99th percentiles of `values`."""
    values = values[~np.isnan(values)].astype(np.float64)
    low, high = np.percentile(values, [1, 99]) if len(values) else (0, 0)
    if low == high:
        return []
    min_step = max((high - low) / _MAX_ROUND_CUT_COUNT, 1 if np.all(values % 1 == 0) else 0)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_step))
    step = steps[steps >= min_step][0]
    return (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step).round(9).tolist()
