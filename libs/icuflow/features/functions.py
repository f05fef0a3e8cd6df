"""Calls a feature function once for each sample, with copies of the readings that are visible at its time."""

import traceback
from numbers import Real

import numpy as np
import pyarrow as pa

from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR, MAX_TIMESTAMP, parse_duration
from icuflow.errors import IcuflowError
from icuflow.features.attributes import get_attribute_values
from icuflow.features.study_timelines import StudyTimelines
from icuflow.study.functions import ConceptHistory, FeatureFunction, FunctionReference, StayHistory
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.schema import UNKNOWN_DOSE

_MAX_MAGNITUDE = float(np.finfo(np.float32).max)


class _ConceptReader:
    """The readings of `concept` in the windows of `width` that end at `samples`."""

    def __init__(self, timelines: StudyTimelines, concept: str, samples: Samples, width: int) -> None:
        stay, (time, delay, value, self._until) = timelines.select_concept(concept)
        self._known, self._values = time + delay, np.where(value == UNKNOWN_DOSE, np.nan, value)
        self._hours = (time - get_timestamps(timelines.rows, "admit_time")[stay]) / HOUR
        self._bounds = np.empty((2, len(samples)), np.int64)
        offsets = np.searchsorted(stay, np.arange(len(samples.offsets)))
        for index in np.unique(samples.stay):
            rows, start = slice(*samples.offsets[index : index + 2]), offsets[index]
            limits = [samples.time[rows] - width, samples.time[rows]]
            self._bounds[:, rows] = start + np.searchsorted(time[start : offsets[index + 1]], limits, side="right")

    def read_history(self, row: int, sample_time: int) -> ConceptHistory:
        """Return the readings that are visible at the sample with index `row`. Indexing by a mask copies them."""
        window = slice(self._bounds[0, row], self._bounds[1, row])
        is_visible = (self._known[window] <= sample_time) & (sample_time < self._until[window])
        return ConceptHistory(self._hours[window][is_visible], self._values[window][is_visible])


def compute_function_values(reference: FunctionReference, timelines: StudyTimelines, samples: Samples) -> np.ndarray:
    """Return the result of the function `reference` at each of `samples`, with NaN for a missing or infinite one.

    Raises IcuflowError if the function is not installed, has changed, raises, or returns anything but a number.
    """
    function = reference.load_function()
    width = MAX_TIMESTAMP if reference.window == "stay" else parse_duration(reference.window)
    readers = {name: _ConceptReader(timelines, name, samples, width) for name in reference.concepts}
    attributes = {name: _list_attribute_values(name, timelines.rows, samples) for name in reference.attributes}
    results, hours = np.empty(len(samples)), samples.compute_hours(timelines.rows).tolist()
    for row, sample_time in enumerate(samples.time.tolist()):
        history = StayHistory(
            hours[row],
            {name: values[row] for name, values in attributes.items()},
            {name: reader.read_history(row, sample_time) for name, reader in readers.items()},
        )
        results[row] = _call_function(reference.name, function, history)
    return np.where(np.abs(results) <= _MAX_MAGNITUDE, results, np.nan)


def _list_attribute_values(name: str, stays: pa.Table, samples: Samples) -> list[float | str | None]:
    values = get_attribute_values(name, stays, samples)
    return [None] * len(samples) if values is None else pa.array(values, from_pandas=True).to_pylist()


def _call_function(name: str, function: FeatureFunction, history: StayHistory) -> float:
    try:
        result = function(history)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        source_file = getattr(getattr(function.function, "__code__", None), "co_filename", None)
        frame = next((frame for frame in reversed(frames) if frame.filename == source_file), frames[-1])
        # Another exception's message may quote a patient's values, so it is only chained.
        detail = f": {error}" if isinstance(error, IcuflowError) else ". Its readings can be empty."
        raise IcuflowError(
            f"The feature function '{name}' raised {type(error).__name__} at {frame.filename}:{frame.lineno}{detail}"
        ) from error
    if result is not None and not isinstance(result, Real | np.bool_):
        raise IcuflowError(f"The feature function '{name}' must return a number or None; got {type(result).__name__}.")
    return np.nan if result is None else float(result)
