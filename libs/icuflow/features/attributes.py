"""Features from the columns of the stays table."""

import re
from collections.abc import Collection
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.cohort.samples import Samples
from icuflow.durations import DAY, MAX_TIMESTAMP
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.features.specs import FeatureSpec
from icuflow.settings import Settings
from icuflow.timelines.batch import get_timestamps
from icuflow.timelines.schema import STAYS_SCHEMA

MAX_LEVEL_COUNT = 250
_MIN_LEVEL_PATIENT_COUNT = 10
"""A rarer text value gets no column: it could identify its patient, and a model cannot learn from it."""

_COMPUTED_SOURCES = {"hours_since_admission": (), "hour": (), "days_before_icu": ("hospital_admit_time",)}
"""The stay columns, besides `admit_time`, that each computed attribute reads."""
_KNOWN_AT_ADMISSION = {"site", "age", "sex", "stay_number"}


class Attribute(Settings):
    """A numeric or boolean attribute, or a text attribute with a 0/1 column for each level. `sex` is 1 for male."""

    name: str
    levels: tuple[str, ...] | None = None

    @classmethod
    def from_stays(cls, name: str, stays: pa.Table, hindsight: Collection[str]) -> Self:
        """Resolve the attribute `name` in `stays`. Raise IcuflowError if it is unknown or not known at admission."""
        if name in _COMPUTED_SOURCES:
            return cls(name=name)
        require_admission_attribute(name, stays, hindsight)
        has_levels = pa.types.is_string(stays[name].type) and name != "sex"
        return cls(name=name, levels=_list_levels(stays, name) if has_levels else None)

    @property
    def specs(self) -> list[FeatureSpec]:
        """The specification of each of its columns."""
        if self.levels is None:
            return [FeatureSpec(_to_slug(self.name), "attribute", self.name)]
        slugs = [_to_slug(f"{self.name}_{level}") for level in self.levels]
        names = [slug if slugs.count(slug) == 1 else f"{slug}_{index}" for index, slug in enumerate(slugs, 1)]
        return [FeatureSpec(name, "level", self.name) for name in names]

    @property
    def column_count(self) -> int:
        """The length of `specs`."""
        return 1 if self.levels is None else len(self.levels)

    def compute_values(self, stays: pa.Table, samples: Samples) -> np.ndarray:
        """Return its columns × `samples`. Raise IcuflowError if `stays` has text for a numeric attribute."""
        levels = ("M",) if self.name == "sex" else self.levels
        if levels is None or self.name not in stays.column_names:
            values = get_attribute_values(self.name, stays, samples)
            if values is not None and values.dtype == object and stays[self.name].null_count < stays.num_rows:
                raise IcuflowError(
                    f"The model reads '{self.name}' as a number, and the lake holds it as text. "
                    "Empty the non-numeric cells, and ingest again."
                )
            return np.broadcast_to(np.nan if values is None else values, (self.column_count, len(samples)))
        text = stays[self.name].cast(pa.string())
        indicators = [pc.equal(text, level).cast(pa.float32()).fill_null(np.nan).to_numpy() for level in levels]
        return np.reshape(indicators, (len(levels), stays.num_rows))[:, samples.stay]


def require_admission_attribute(name: str, stays: pa.Table, hindsight: Collection[str]) -> None:
    """Raise IcuflowError if the attribute `name` is unknown in `stays`, or not known at admission."""
    if name in _COMPUTED_SOURCES:
        return
    if name not in stays.column_names:
        names = {*stays.column_names, *_COMPUTED_SOURCES} - {*STAYS_SCHEMA.names, *hindsight} | _KNOWN_AT_ADMISSION
        raise IcuflowError(f"features: this lake has an {format_unknown_name('attribute', name, names)}")
    if name not in list_admission_attributes(stays.schema, hindsight):
        raise IcuflowError(
            f"features: '{name}' is an id, a date or a fact known only after the stay, so it would leak the "
            "outcome. It can select a cohort or a subgroup."
        )


def list_admission_attributes(schema: pa.Schema, hindsight: Collection[str]) -> list[str]:
    """Return the columns of a stays `schema` that are known at admission: no ids, timestamps or `hindsight`."""
    excluded = {*hindsight, *(set(STAYS_SCHEMA.names) - _KNOWN_AT_ADMISSION)}
    return [field.name for field in schema if field.name not in excluded and not pa.types.is_timestamp(field.type)]


def list_chronic_conditions(requested: bool | tuple[str, ...], stays: pa.Table) -> list[Attribute]:
    """Return the `requested` chronic conditions of `stays`; True selects all. Raise IcuflowError for an unknown one.

    They are the one exception to the hindsight rule: such a condition preceded the stay, even if it was coded later.
    """
    if not requested:
        return []
    from icuflow.cleaning.stay_attributes import load_stay_attributes

    config = load_stay_attributes()
    names = [name for name in config.diagnosis_groups if name not in config.acute and name in stays.column_names]
    for name in () if requested is True else set(requested) - set(names):
        raise IcuflowError(f"features: this lake has an {format_unknown_name('chronic condition', name, names)}")
    return [Attribute(name=name) for name in names if requested is True or name in requested]


def get_source_columns(name: str) -> tuple[str, ...]:
    """Return the columns of the stays table, besides `admit_time`, that the attribute `name` reads."""
    return _COMPUTED_SOURCES.get(name, (name,))


def get_attribute_values(name: str, stays: pa.Table, samples: Samples) -> np.ndarray | None:
    """Return the attribute `name` for each of `samples`, or None if `stays` lacks it.

    Text is returned as objects, and any other type as floats with NaN for null.
    """
    if not set(get_source_columns(name)) <= set(stays.column_names):
        return None
    if name in ("hours_since_admission", "hour"):
        return samples.compute_hours(stays)
    if name == "days_before_icu":
        hospital_times, icu_times = get_timestamps(stays, "hospital_admit_time"), get_timestamps(stays, "admit_time")
        return np.where(hospital_times < MAX_TIMESTAMP, (icu_times - hospital_times) / DAY, np.nan)[samples.stay]
    column = stays[name] if pa.types.is_string(stays[name].type) else stays[name].cast(pa.float64()).fill_null(np.nan)
    return column.to_numpy(zero_copy_only=False)[samples.stay]


def _list_levels(stays: pa.Table, name: str) -> tuple[str, ...]:
    counts = stays.group_by(name).aggregate([("patient_id", "count_distinct")]).drop_null()
    levels = counts.filter(pc.field("patient_id_count_distinct") >= _MIN_LEVEL_PATIENT_COUNT)[name].to_pylist()
    if not 0 < len(levels) <= MAX_LEVEL_COUNT:
        raise IcuflowError(
            f"features: {len(levels)} values of '{name}' are shared by {_MIN_LEVEL_PATIENT_COUNT} patients or more; "
            f"a text attribute needs from 1 to {MAX_LEVEL_COUNT}."
        )
    return tuple(sorted(levels))


def _to_slug(text: str) -> str:
    return re.sub(r"\W+", "_", text.lower()).strip("_")
