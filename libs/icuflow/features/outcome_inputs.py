"""Gives outcomes access to severity scores, which the feature kernels compute."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from icuflow.cohort.samples import Samples
from icuflow.durations import MAX_TIMESTAMP
from icuflow.features.calculator import FeatureCalculator
from icuflow.labels.conditions import ConditionEvaluator
from icuflow.labels.interface import StayRecords
from icuflow.severity.score import Score
from icuflow.study.conditions import Condition
from icuflow.timelines.batch import get_timestamps

_SCORE_BATCH_SIZE = 500_000


def build_true_records(calculator: FeatureCalculator, extract_time: int) -> StayRecords:
    """Return the records of `calculator` for labelling, in which a score reads final results at their true times."""
    definition = calculator.definition.model_copy(update={"clock": "charted"})
    compute_score = partial(_compute_score, cache(partial(FeatureCalculator, definition, calculator.rows)))
    return StayRecords(calculator.rows, calculator.timelines, extract_time, definition.kinds, compute_score)


def find_known_onsets(calculator: FeatureCalculator, condition: Condition, samples: Samples) -> np.ndarray:
    """Return when each stay's onset of `condition` became known, or MAX_TIMESTAMP if after its last of `samples`."""
    end_times = get_timestamps(calculator.rows, "admit_time").copy()
    np.maximum.at(end_times, samples.stay, samples.time)
    compute_score, kinds = partial(_compute_score, lambda: calculator), calculator.definition.kinds
    records = StayRecords(calculator.rows, calculator.visible_timelines, MAX_TIMESTAMP, kinds, compute_score)
    evaluator = ConditionEvaluator(records, end_times, as_known=True)
    return evaluator.axis.find_first_times(evaluator.evaluate_condition(condition).occurrences)


def _compute_score(
    get_calculator: Callable[[], FeatureCalculator], score: Score, stay: np.ndarray, times: np.ndarray
) -> np.ndarray:
    calculator = get_calculator()
    samples, starts = Samples(stay, times), range(0, len(times), _SCORE_BATCH_SIZE)
    batches = (samples.select_rows(slice(start, start + _SCORE_BATCH_SIZE)) for start in starts)
    return np.concatenate(
        [[], *(calculator.compute_scores([score], batch, score.attributes)[0][0] for batch in batches)]
    )
