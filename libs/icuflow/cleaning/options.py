"""The ingest options that every source accepts."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from icuflow.cleaning.timestamps import TimeFormat
from icuflow.durations import Duration


class SourceOptions(TimeFormat):
    """The base class of each source's options."""

    decimal_mark: Literal[".", ","] | None = None
    """If unset, a number with a comma is rejected, since 1,200 is ambiguous."""
    encoding: str | None = None
    """The encoding of delimited text files, such as windows-1252 or utf-16; UTF-8 by default."""
    site: str = "site"
    """The column of the stays that becomes the site."""
    extract_time: Annotated[str, BeforeValidator(str)] | None = None
    """When the records were extracted, up to which open stays last; by default `extract_time.py` infers it."""
    move_within: Duration = "1h"
    """A stay that begins within this duration of the end of the patient's previous stay is a move between units."""
    death_follow_up: Duration | None = None
    """For how long after each hospital discharge the records have every death, such as 365d."""

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"'{encoding}' is not a text encoding; give one such as windows-1252 or utf-16.") from None
        return encoding

    def dump_mapping(self) -> dict[str, Any] | None:
        """Return the content of the option `mapping`, if the source has it, as JSON values that a lake can store."""
        return None
