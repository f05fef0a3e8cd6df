"""Propagate the time options of an ingest to the facts and event tables of its extract."""

from dataclasses import replace

from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.time_zones import describe_zone_mismatch, parse_time_argument
from icuflow.errors import IcuflowError
from icuflow.sources.interface import SourceExtract
from icuflow.timelines.facts import SourceFacts


def apply_time_settings(
    extract: SourceExtract, options: SourceOptions, lake_facts: SourceFacts | None = None
) -> SourceExtract:
    """Record the time settings in the facts of `extract`, and make its event tables agree with its stays.

    Args:
        extract: The result of the source's reader.
        options: The options that `extract` was read with.
        lake_facts: For an append, the facts of the lake.

    Raises:
        IcuflowError: The stays, the lake and `extract_time` differ in whether they state a zone.
    """
    zoned_times = extract.facts.zoned_times
    if lake_facts and not options.time_zone and lake_facts.zoned_times is not None:
        if zoned_times not in (None, lake_facts.zoned_times):
            raise IcuflowError(f"The appended stays: {describe_zone_mismatch(lake_facts.zoned_times)}")
        zoned_times = lake_facts.zoned_times
    if options.extract_time:
        parse_time_argument(options.extract_time, "extract_time", options, zoned_times)
    settings = {"time_zone": options.time_zone, "date_order": options.date_order, "zoned_times": zoned_times}
    events = tuple(replace(table, zoned_times=zoned_times) for table in extract.events)
    return replace(extract, facts=extract.facts.model_copy(update=settings), events=events)
