"""The times of a served request, parsed as in an ingest. No error quotes a cell."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from icuflow.cleaning.timestamps import ParsedTimes, TimeFormat, parse_times
from icuflow.errors import IcuflowError
from icuflow.readers.batch import ROW_INDEX, CellError
from icuflow.timelines.day_bounds import resolve_event_dates

STAY_TIME_COLUMNS = ("admit_time", "as_of", "hospital_admit_time")
EVENT_TIME_COLUMNS = ("time", "known_time", "end_time")


def read_request_times(
    cells: Mapping[str, list[Any]], event_rows: np.ndarray, time_format: TimeFormat
) -> dict[str, pl.Series]:
    """Return each time column in microseconds. A date is the start of its day for a stay, and its end for an event.

    Args:
        cells: The text of `STAY_TIME_COLUMNS`, by row, and of `EVENT_TIME_COLUMNS`, by event.
        event_rows: The request row of each event.
        time_format: The time zone and date order of the model.

    Raises:
        IcuflowError: A time is missing, unreadable or out of order, or a row mixes times with and without a zone
            and `time_format` has no `time_zone`.
    """
    # All columns are parsed at once, because the overhead of a call exceeds the cost of a request's cells.
    offsets = dict(zip(cells, accumulate(map(len, cells.values()), initial=0), strict=False))
    parsed = _parse_cells(cells, offsets, time_format)
    if not time_format.time_zone and parsed.zoned.any() and not parsed.zoned.all():
        row_indices = [event_rows if name in EVENT_TIME_COLUMNS else np.arange(len(cells[name])) for name in cells]
        _validate_zones(parsed.zoned, np.concatenate(row_indices))
    lower_bounds, upper_bounds = parsed.to_instants().to_physical(), parsed.to_upper_bounds().to_physical()
    # In an hour that the clocks repeat, as_of is the first occurrence, so that no event of the second is visible.
    bounds = {"as_of": parsed.to_instants("earliest").to_physical()} | dict.fromkeys(EVENT_TIME_COLUMNS, upper_bounds)
    times = {name: bounds.get(name, lower_bounds).slice(offsets[name], len(cells[name])) for name in cells}
    for name in ("admit_time", "as_of", "time"):
        if times[name].has_nulls():
            raise IcuflowError(f"A time is missing in '{name}'.")
    if (is_early := lower_bounds.slice(offsets["as_of"], len(cells["as_of"])) < times["admit_time"]).any():
        raise IcuflowError(f"Row {is_early.arg_max()}: 'as_of' is before 'admit_time'.")
    times["as_of"] = times["as_of"].zip_with(times["as_of"] >= times["admit_time"], times["admit_time"])
    if parsed.date_only.any():
        events = pl.DataFrame({"time": times["time"], "known": times["known_time"], "end": times["end_time"]})
        times |= dict(zip(EVENT_TIME_COLUMNS, resolve_event_dates(events), strict=True))
    if (times["end_time"] < times["time"]).any():
        raise IcuflowError("An interval ends before it starts: check 'end_time'.")
    return times


def _parse_cells(cells: Mapping[str, list[Any]], offsets: Mapping[str, int], time_format: TimeFormat) -> ParsedTimes:
    columns = []
    for name, values in cells.items():
        try:
            columns.append(pl.Series("time", values, pl.String))
        except TypeError:
            raise _create_format_error(name) from None
    try:
        return parse_times(pl.concat(columns).to_frame().with_row_index(ROW_INDEX), "time", time_format)
    except CellError as error:
        raise _create_format_error([name for name in cells if offsets[name] <= (error.row or 0)][-1]) from None


def _create_format_error(name: str) -> IcuflowError:
    return IcuflowError(f"'{name}' must contain ISO 8601 times as text, such as 2024-01-31T14:30:00.")


def _validate_zones(zoned: pl.Series, row_indices: np.ndarray) -> None:
    mixed_rows = np.intersect1d(*(row_indices[mask.fill_null(False).to_numpy()] for mask in (zoned, ~zoned)))
    if len(mixed_rows):
        raise IcuflowError(
            f"Row {mixed_rows[0]} mixes times that state a zone with times or dates that do not, and the model has no "
            "time_zone. State an offset in all of the row's times or in none, or train on a lake that has a time_zone."
        )
