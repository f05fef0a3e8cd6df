"""The options that a lake stores, under which all its increments are read."""

from collections.abc import Mapping
from typing import Any

from icuflow.cleaning.options import SourceOptions
from icuflow.errors import IcuflowError

_DEFERRABLE_SETTINGS = ("date_order", "decimal_mark")
"""While these are unset, every cell that depends on them is rejected, so an increment can safely set them."""


def get_persistent_settings(options: SourceOptions) -> dict[str, Any]:
    """Return the `options` that all increments share as JSON values, with the mapping's content instead of its path."""
    settings = options.model_dump(mode="json", exclude={"mapping", "extract_time"})
    return settings if (mapping := options.dump_mapping()) is None else settings | {"mapping": mapping}


def resolve_append_options[Options: SourceOptions](
    options_type: type[Options], stored: dict[str, Any], overrides: Mapping[str, Any], zoned_times: bool | None = None
) -> Options:
    """Return the options of an increment.

    Args:
        options_type: The class of the source's options.
        stored: The lake's persistent settings.
        overrides: The increment's settings. They may repeat `stored`, change `encoding`, and set a `date_order` or
            `decimal_mark` that was unset.
        zoned_times: Whether the lake's times state a zone. If so, none depends on `time_zone`, so it may be set too.

    Raises:
        IcuflowError: If `overrides` changes any other persistent setting.
    """
    deferrable = (*_DEFERRABLE_SETTINGS, "time_zone") if zoned_times else _DEFERRABLE_SETTINGS
    options = options_type.parse({**stored, **overrides}, "The settings of the increment")
    requested = get_persistent_settings(options)
    for name in {*requested, *stored} - {"encoding"}:
        if requested.get(name) != stored.get(name) and not (name in deferrable and stored[name] is None):
            raise IcuflowError(
                f"The lake's records were read with another {name}. Omit {name} to append with the stored value, "
                "or ingest all records again."
            )
    return options
