"""Times with and without a zone can be compared only through `time_zone`. Without it, a lake holds one kind."""

from datetime import date

import polars as pl

from icuflow.cleaning.timestamps import ParsedTimes, TimeFormat, parse_times
from icuflow.errors import IcuflowError
from icuflow.readers.batch import CellError

_TIME_ZONE_HINT = "Set time_zone (--time-zone) to the zone of the times that state none, such as Europe/Berlin."

_FLAG_SUFFIX = " is zoned"


def get_zone_flags(parsed: ParsedTimes) -> pl.Series:
    """Return a column that carries `parsed.zoned` through batches and joins, until `pop_zone_flags`."""
    return parsed.zoned.alias(parsed.values.name + _FLAG_SUFFIX)


def pop_zone_flags(rows: pl.DataFrame, time_format: TimeFormat) -> tuple[pl.DataFrame, bool | None]:
    """Return `rows` without the columns of `get_zone_flags`, and the value for `SourceFacts.zoned_times`.

    Raises:
        IcuflowError: Some times state a zone, others do not, and `time_format` has no `time_zone`.
    """
    flags = {name.removesuffix(_FLAG_SUFFIX): rows[name] for name in rows.columns if name.endswith(_FLAG_SUFFIX)}
    rows = rows.drop(column.name for column in flags.values())
    if time_format.time_zone:
        return rows, None
    zoned = [name for name, column in flags.items() if column.any()]
    naive = [name for name, column in flags.items() if not column.all()]
    if zoned and naive:
        raise IcuflowError(
            f"The stays mix times that state a zone (in {zoned[0]}) with times or dates that do not (in {naive[0]}). "
            + _TIME_ZONE_HINT
        )
    return rows, bool(zoned) if zoned or naive else None


def describe_zone_mismatch(zoned_times: bool) -> str:
    """Return the error message for a time that differs in kind from records whose kind is `zoned_times`."""
    if zoned_times:
        return f"a time states no zone, and the records' other times do. {_TIME_ZONE_HINT}"
    return (
        "a time states a zone, and the records' other times do not. Ingest all the records with time_zone "
        "(--time-zone) set to the zone of those that state none, such as Europe/Berlin."
    )


def parse_time_argument(value: str | date, name: str, time_format: TimeFormat, zoned_times: bool | None = None) -> int:
    """Return a time that a command or a study gives, in microseconds, read as the records' times were.

    A date is the start of its local day, and a time that a clock change repeats is its first occurrence.

    Args:
        value: Text, a date or a datetime.
        name: The parameter's name, for errors.
        time_format: The time options of the ingest.
        zoned_times: As `SourceFacts.zoned_times`.

    Raises:
        IcuflowError: `value` is not a time, or cannot be compared with the records' times without `time_zone`.
    """
    try:
        parsed = parse_times(pl.DataFrame({name: [str(value)]}), name, time_format)
    except CellError as error:
        raise IcuflowError(f"{name}: {error.problem}") from None
    if parsed.values.has_nulls():
        raise IcuflowError(f"{name}: '{value}' is not a time. Write it as 2024-01-31 14:30.")
    if zoned_times and not parsed.zoned.item() and not parsed.date_only.item():
        raise IcuflowError(
            f"{name}: '{value}' states no zone, and the records' times do. Add its offset, as in "
            "2024-01-31T14:30+01:00, or ingest the records with time_zone (--time-zone)."
        )
    # Times without a zone are stored as if in UTC, so a time that was read from the lake comes back with offset 0.
    if zoned_times is False and parsed.zoned.item() and not str(value).endswith(("Z", "UTC", "+00:00")):
        raise IcuflowError(
            f"{name}: '{value}' states a zone, and the records' times do not. Leave its offset out, "
            "or ingest the records with time_zone (--time-zone)."
        )
    return int(parsed.to_instants("earliest").to_physical().item())
