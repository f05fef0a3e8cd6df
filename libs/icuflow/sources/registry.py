"""Looks up source adapters by name in the entry point group `icuflow.sources`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from icuflow.cleaning.options import SourceOptions
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.plugins import list_plugins, load_plugin
from icuflow.sources.custom_codes import CustomCodes, apply_custom_codes, read_mapping
from icuflow.sources.interface import Source

SOURCE_GROUP = "icuflow.sources"


def load_source(name: str, settings: Mapping[str, Any]) -> tuple[Source, SourceOptions]:
    """Return the source that is registered as `name`, and `settings` parsed as its options.

    Raises:
        IcuflowError: If `name` is unknown, its entry point is not a `Source`, or `settings` are invalid.
    """
    if name not in (names := list_plugins(SOURCE_GROUP)):
        raise IcuflowError(f"Cannot ingest from an {format_unknown_name('source', name, names)}")
    if not isinstance(source := load_plugin(SOURCE_GROUP, name), Source):
        raise IcuflowError(f"{SOURCE_GROUP}: entry point '{name}' must be a Source; got {type(source).__name__}.")
    settings = dict(settings)
    reads_mapping = source.reads_mapping or "mapping" in source.options_type.model_fields
    if not reads_mapping and (mapping := settings.pop("mapping", None)) is not None:
        if source.supports_append:
            raise IcuflowError(f"The source '{name}' takes increments, so its options need a field for `mapping`.")
        source = _extend_source(source, CustomCodes.parse(read_mapping(mapping), "The mapping"))
    return source, source.options_type.parse(settings, f"The settings of the source '{name}'")


def _extend_source(source: Source, custom_codes: CustomCodes) -> Source:
    return replace(source, read=lambda reader, options: apply_custom_codes(source.read(reader, options), custom_codes))


def has_shifted_dates(name: str) -> bool:
    """Return whether the source `name` declares shifted dates, or False if that source is not installed."""
    return name in list_plugins(SOURCE_GROUP) and load_plugin(SOURCE_GROUP, name).has_shifted_dates
