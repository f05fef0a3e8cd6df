"""The options of every reader of an EMR standard."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from icuflow.cleaning.options import SourceOptions
from icuflow.durations import Duration
from icuflow.sources.custom_codes import CustomCodes, read_mapping


def split_list(value: object) -> object:
    """Return `value` as a list of text. The command line gives one text with commas."""
    items = str(value).split(",") if isinstance(value, str | int) else value
    return [str(item).strip() for item in items] if isinstance(items, list | tuple | set) else items


def _parse_mapping(mapping: object) -> object:
    if mapping is None or isinstance(mapping, CustomCodes):
        return mapping
    return CustomCodes.parse(read_mapping(mapping), "The mapping")


class StandardOptions(SourceOptions):
    stays: Literal["icu", "hospital"] = "icu"
    """With `hospital`, a stay is a hospital admission, and `icu_transfer_time` is its first ICU admission time."""
    lab_delay: Duration = "4h"
    """How long after its draw a laboratory result counts as known, if the records state no result time."""
    mapping: Annotated[CustomCodes | None, BeforeValidator(_parse_mapping)] = None
    """Local codes and concepts, from the path of a YAML file or from a dict."""

    def dump_mapping(self) -> dict[str, Any] | None:
        return self.mapping.model_dump(mode="json", by_alias=True, exclude_defaults=True) if self.mapping else None
