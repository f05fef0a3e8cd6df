"""The input of a served model: one row for each stay, with its events as arrays. No error quotes a cell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pandas.api.types import is_list_like, is_scalar

from icuflow.cleaning.stay_rules import MAX_AGE, SEXES
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.errors import IcuflowError
from icuflow.features.definition import FeatureDefinition
from icuflow.serving.request_times import EVENT_TIME_COLUMNS, STAY_TIME_COLUMNS, read_request_times
from icuflow.serving.status import list_cohort_attributes
from icuflow.study.cohort import Cohort
from icuflow.timelines.schema import UTC_TIMESTAMP

REQUIRED_ARRAYS = ("concept", "time", "value")
OPTIONAL_ARRAYS = ("unit", "known_time", "end_time", "event_id", "dosing_weight")
MAX_EVENT_COUNT = 20_000_000


@dataclass(frozen=True)
class Request:
    """A parsed request. The events of all stays are concatenated, and times are in microseconds."""

    stays: pa.Table
    sample_times: np.ndarray
    events: pa.Table
    """The `stay`, `result`, `time`, `known` and `end` of each event."""
    raw_values: pl.DataFrame
    """The input of `EventCleaner` for each event."""


def parse_request(
    frame: pd.DataFrame, definition: FeatureDefinition, cohorts: Sequence[Cohort], time_format: TimeFormat
) -> Request:
    """Parse the request `frame`, with the stay attributes that `definition` and `cohorts` read.

    Raises IcuflowError for too many events, arrays of unequal length, an invalid attribute, or a time that is invalid
    under `time_format`.
    """
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(frame), frame.to_dict("list"))
    stay_indices, event_cells = _flatten_events(columns)
    time_cells = {name: _replace_nan(columns[name]) for name in STAY_TIME_COLUMNS}
    time_cells |= {name: event_cells[name] for name in EVENT_TIME_COLUMNS}
    times = read_request_times(time_cells, stay_indices, time_format)
    # Each stay is left open: nothing after `as_of` reaches a feature, so its end does not matter.
    stays = dict.fromkeys(["discharge_time", "observed_until"], pa.nulls(len(frame), UTC_TIMESTAMP))
    is_text = {attribute.name: attribute.levels is not None for attribute in definition.attributes}
    for name in definition.stay_columns:
        if name in STAY_TIME_COLUMNS:
            stays[name] = times[name].to_arrow().cast(UTC_TIMESTAMP)
        else:
            stays[name] = _parse_attribute(name, _replace_nan(columns[name]), is_text.get(name))
    for name in list_cohort_attributes(cohorts):
        if name not in stays:
            stays[name] = _parse_attribute(
                name, _replace_nan(columns[name]), _has_text_criterion(cohorts, name) or None
            )
    result_ids = [None if cell in (None, "") else str(cell) for cell in event_cells["event_id"]]
    events = {
        "stay": stay_indices,
        "result": pa.array(result_ids, pa.string()).dictionary_encode().indices,
        "time": times["time"].to_numpy(),
        "known": times["known_time"].fill_null(times["time"]).to_numpy(),
        "end": times["end_time"].to_arrow(),
    }
    sample_times = times["as_of"].to_numpy(writable=True)
    return Request(pa.table(stays), sample_times, pa.table(events), _build_raw_values(event_cells))


def _has_text_criterion(cohorts: Sequence[Cohort], name: str) -> bool:
    conditions = (cohort.where.get(name) for cohort in cohorts)
    values = chain.from_iterable(item if isinstance(item, tuple) else [item] for item in conditions)
    return any(isinstance(value, str) for value in values)


def _parse_attribute(name: str, cells: list[Any], is_text: bool | None) -> pa.Array:
    """Parse the `cells` of the attribute `name`. If `is_text` is None, the type is inferred from them."""
    if name == "sex":
        spellings = [None if cell is None else str(cell).lower() for cell in cells]
        if not set(spellings) <= {None, *SEXES}:
            raise IcuflowError("'sex' must be F, M, female, male or null.")
        return pa.array([spelling and SEXES[spelling] for spelling in spellings], pa.string())
    if is_text or (is_text is None and name != "age" and any(isinstance(cell, str) for cell in cells)):
        return pa.array(_convert_to_text(cells), pa.string())
    try:
        numbers = np.array(cells, float)
    except (TypeError, ValueError):
        raise IcuflowError(f"'{name}' must be a number, true, false or null.") from None
    if name == "age" and ((numbers < 0) | (numbers > MAX_AGE)).any():
        raise IcuflowError(f"'age' must be in years, from 0 to {MAX_AGE}, or null.")
    return pa.array(numbers, from_pandas=True)


def _build_raw_values(cells: dict[str, list[Any]]) -> pl.DataFrame:
    numbers = pd.to_numeric(np.array(cells["value"], object), errors="coerce").astype(float)
    columns = {
        "code": cells["concept"],
        "unit": _convert_to_text(cells["unit"]),
        "text": [cell if isinstance(cell, str) else None for cell in cells["value"]],
        "weight": _convert_to_text(cells["dosing_weight"]),
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).hstack([pl.Series("value", numbers)])


def _flatten_events(columns: dict[str, list[Any]]) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Return each event's row index in the request, and each array column of `columns` as one list."""
    counts = [len(cell) for cell in columns["concept"]]
    if sum(counts) > MAX_EVENT_COUNT:
        raise IcuflowError(f"The input has over {MAX_EVENT_COUNT:,} events. Send fewer stays, or use icuflow score.")
    cells = {name: _flatten_column(name, columns[name], counts) for name in (*REQUIRED_ARRAYS, *OPTIONAL_ARRAYS)}
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts), cells


def _flatten_column(name: str, arrays: list[Any], event_counts: list[int]) -> list[Any]:
    cells: list[Any] = []
    for row_index, (array, event_count) in enumerate(zip(arrays, event_counts, strict=True)):
        if is_scalar(array) and pd.isna(array):
            cells += [None] * event_count
        elif is_list_like(array) and len(array) == event_count:
            cells.extend(_replace_nan(array) if name in OPTIONAL_ARRAYS else array)
        else:
            raise IcuflowError(f"Row {row_index}: '{name}' must be an array as long as 'concept'.")
    return cells


def _replace_nan(cells: Iterable[Any]) -> list[Any]:
    """Replace NaN, which is how pandas represents a missing cell, with None."""
    return [None if cell != cell else cell for cell in cells]


def _convert_to_text(cells: Iterable[Any]) -> list[str | None]:
    return [None if cell is None else str(cell) for cell in cells]
