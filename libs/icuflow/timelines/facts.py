"""Properties of a source that later stages must respect."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from icuflow.settings import Settings

GENERATED_MARKER = "GENERATED.txt"
"""The file that distinguishes generated records from real ones."""
NO_ICU_DEATHS = "its stays are hospital admissions; ingest ICU stays for that outcome"


class SourceFacts(Settings):
    """The properties of a source, as stored in a lake's manifest."""

    name: str
    mapping_hash: str = ""
    """A hash of the concepts, code maps and options that the records were read with."""
    generated: bool = False
    hindsight: tuple[str, ...] = ()
    """Attributes that are known only after the stay, and so are never features."""
    declared_inputs: tuple[str, ...] = ()
    """The concepts and attributes that the format always has a column for, so that scoring needs no value of them."""
    no_icu_deaths: str | None = None
    """The reason, if the source cannot distinguish an ICU death from a ward death."""
    shortest_lookahead: str | None = None
    shortest_lookahead_reason: str = ""
    time_zone: str | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    """With `time_zone`, the ingest settings under which every later command reads a time."""
    zoned_times: bool | None = None
    """Whether the records' times state a zone. None if `time_zone` is set, or if it is not known."""
    lab_delay: str | None = None
    """The reporting delay that was assumed for laboratory results, if the records state no result times."""

    @model_serializer(mode="wrap")
    def _omit_unset_lab_delay(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keep the stored form and the fingerprint of every other source's facts."""
        return {name: value for name, value in serialize(self).items() if name != "lab_delay" or value is not None}
