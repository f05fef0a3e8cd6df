"""The schema of the mapping file, which describes a hospital's export. See docs/own-data.md."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from icuflow.cleaning.code_maps import CodeMap, convert_keys_to_text
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import KNOWN_COLUMNS
from icuflow.cleaning.timestamps import OffsetUnit
from icuflow.concepts.dictionary import Concept
from icuflow.durations import PositiveDuration
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.readers.headers import normalize_column_name
from icuflow.settings import Settings, list_builtin_configs, read_yaml
from icuflow.storage.paths import resolve_path

_WIDE_COLUMNS = ("stay_id", "patient_id", "time", "known_time", "end_time", "event_id", "weight")
_COLUMNS_BY_LAYOUT = {"wide": _WIDE_COLUMNS, "long": (*_WIDE_COLUMNS, "concept", "value", "unit")}

ColumnNames = dict[str, str | tuple[str, str]]
"""Maps icuflow's column name to the export's column, or to its date column and its time column."""


def _convert_to_text(data: Any) -> Any:
    """Convert the keys and values of `data` to strings: YAML parses 1 and true as typed values, but cells are text."""
    if not isinstance(data, dict):
        return data
    return {key: None if value is None else str(value) for key, value in convert_keys_to_text(data).items()}


class Join(Settings):
    table: str
    by: dict[str, str] = Field(min_length=1, max_length=1)
    """Maps a column of the tables joined so far to the column of `table` that must equal it."""


class OffsetSettings(Settings):
    """The settings of a table whose times are numeric offsets."""

    offsets: OffsetUnit | None = None
    """The unit of the offsets. If it is None, the times are timestamps."""
    offsets_from: Literal["admission", "first_admission"] = "admission"
    """With `admission`, offsets count from the stay's `admit_time`. With `first_admission`, they count from the
    patient's first admission, and `admit_time` is an offset too."""

    @property
    def counts_from_first_admission(self) -> bool:
        return self.offsets_from == "first_admission"

    @model_validator(mode="after")
    def _validate_offsets_from(self) -> Self:
        if self.counts_from_first_admission and not self.offsets:
            raise ValueError("offsets_from needs `offsets`, the unit of the times, such as milliseconds.")
        return self


class StaysMapping(OffsetSettings):
    table: str = "stays"
    join: tuple[Join, ...] = ()
    """Tables that add columns, such as a table of patients."""
    columns: ColumnNames = Field(default_factory=dict)
    """A key that is not in `KNOWN_COLUMNS` becomes an attribute."""
    values: dict[str, Annotated[dict[str, str | None], BeforeValidator(_convert_to_text)]] = Field(default_factory=dict)
    """For each column, maps the export's values to their replacements."""
    observed_for: PositiveDuration | None = None
    """The export has no events later than this duration after admission."""
    hindsight: tuple[str, ...] = ()
    """Attributes that are known only after the stay, and so must never be features."""

    @property
    def table_names(self) -> tuple[str, ...]:
        return self.table, *(join.table for join in self.join)

    @field_validator("columns", "values")
    @classmethod
    def _normalize_known_names(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Normalize the keys of `data` that are known columns, so that `Death Time` is not read as an attribute."""
        names = [normalize_column_name(key) if normalize_column_name(key) in KNOWN_COLUMNS else key for key in data]
        if len(set(names)) < len(names):
            raise ValueError("two keys name the same column, and differ only in letter case or spacing. Remove one.")
        return dict(zip(names, data.values(), strict=True))


class EventsMapping(CodeMap, OffsetSettings):
    table: str = "events"
    layout: Literal["long", "wide"] = "long"
    """A long table has one row for each value. A wide table has one column for each code."""
    columns: ColumnNames = Field(default_factory=dict)
    interval: PositiveDuration | None = None
    """Each row aggregates an interval of this length, and its time is the interval's start."""

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        valid_names = _COLUMNS_BY_LAYOUT[self.layout]
        for name in self.columns:
            if name not in valid_names:
                raise ValueError(format_unknown_name(f"column of a {self.layout} table", name, valid_names))
        links_by_patient = "patient_id" in self.columns and "stay_id" not in self.columns
        if self.offsets and links_by_patient and not self.counts_from_first_admission:
            raise ValueError("offsets count from a stay's admission, so the table needs stay_id, not patient_id.")
        return self


class TableMapping(Settings):
    stays: StaysMapping = StaysMapping()
    events: Annotated[
        tuple[EventsMapping, ...], BeforeValidator(lambda data: [data] if isinstance(data, dict) else data)
    ] = Field((EventsMapping(),), min_length=1)
    concepts: dict[str, Concept] = Field(default_factory=dict)
    """Custom concepts, which extend or replace the built-in ones."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Defaults for the settings of `ingest`, such as date_order."""

    @field_validator("settings")
    @classmethod
    def _validate_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        SourceOptions.parse(settings, "The mapping's settings")
        return settings

    @model_validator(mode="after")
    def _validate_offset_origins(self) -> Self:
        for index, events in enumerate(self.events):
            if events.counts_from_first_admission and not self.stays.counts_from_first_admission:
                raise ValueError(
                    f"events[{index}].offsets_from is first_admission, so stays.offsets_from must be too: "
                    "the stays' times must count from the same origin."
                )
        return self


def load_mapping(mapping: str | Path | dict[str, Any]) -> TableMapping:
    """Parse `mapping`, which is a file path, the name of a built-in mapping, or a dict.

    Raises:
        IcuflowError: If the file does not exist or is empty, or the mapping is invalid.
    """
    if isinstance(mapping, dict):
        return TableMapping.parse(mapping, "The mapping")
    builtin_paths = list_builtin_configs("mappings")
    path = resolve_path(mapping)
    if not path.is_file() and str(mapping) not in builtin_paths:
        raise IcuflowError(f"There is no mapping file {mapping}. Built-in mappings: {', '.join(builtin_paths)}.")
    path = path if path.is_file() else builtin_paths[str(mapping)]
    if (content := read_yaml(path)) is None:
        raise IcuflowError(f"{path} is empty. Add keys such as stays and events, or omit the mapping.")
    return TableMapping.parse(content, str(path))
