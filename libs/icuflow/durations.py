"""Durations. Every timestamp and duration inside icuflow is an integer number of microseconds."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_TIMESTAMP = 2**62
"""Later than any real timestamp. Adding or subtracting a duration cannot overflow int64."""

MAX_DURATION = 3650 * DAY

_MICROSECONDS_BY_UNIT = {"m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}
_UNIT_ALIASES = {
    **dict.fromkeys(("mins", "minute", "minutes"), "m"),
    **dict.fromkeys(("hr", "hrs", "hour", "hours"), "h"),
    **dict.fromkeys(("day", "days"), "d"),
}
_DURATION_PATTERN = re.compile(r"(\d+(?:\.\d+)?)(min|m|h|d)")


def parse_duration(duration: str) -> int:
    """Return the microseconds in `duration`, such as `30m`. Raises ValueError if it is malformed or too long."""
    match = _DURATION_PATTERN.fullmatch(duration)
    if not match:
        raise ValueError(f"'{duration}' is not a duration; write a number and a unit, such as 30m, 12h or 5d.")
    microseconds = round(float(match[1]) * _MICROSECONDS_BY_UNIT[match[2]])
    if microseconds > MAX_DURATION:
        raise ValueError(f"'{duration}' is longer than the limit of {MAX_DURATION // DAY}d.")
    return microseconds


def format_duration_for_name(duration: str) -> str:
    """Return `duration` as it appears in a column or model name, which allows no dot: `0.5h` becomes `0p5h`."""
    return duration.replace(".", "p")


def _validate_duration(value: Any) -> str:
    text = "".join(str(value).split())
    if re.fullmatch(r"[\d.]+M", text):
        raise ValueError(f"'{text}' could be minutes or months; write minutes as 30m, and months in days, as 30d.")
    text = re.sub(r"(?<=\d)[a-z]+$", lambda unit: _UNIT_ALIASES.get(unit[0], unit[0]), text.lower())
    parse_duration(text)
    return text


def _validate_positive_duration(value: Any) -> str:
    text = _validate_duration(value)
    if parse_duration(text) < MINUTE:
        raise ValueError(f"'{text}' is too short; the minimum is 1m.")
    return text


def _validate_duration_or_stay(value: Any) -> str:
    return "stay" if str(value).lower() == "stay" else _validate_positive_duration(value)


Duration = Annotated[str, BeforeValidator(_validate_duration)]
"""A duration in a settings file, which keeps its spelling. It may be zero."""
PositiveDuration = Annotated[str, BeforeValidator(_validate_positive_duration)]
"""A duration of a minute or more."""
DurationOrStay = Annotated[str, BeforeValidator(_validate_duration_or_stay)]
