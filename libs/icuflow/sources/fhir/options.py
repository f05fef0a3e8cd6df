"""The options of the source `fhir`."""

from typing import Annotated

from pydantic import BeforeValidator

from icuflow.sources.standard.options import StandardOptions, split_list


class FhirOptions(StandardOptions):
    icu_locations: Annotated[tuple[str, ...], BeforeValidator(split_list)] = ()
    """The ids or names of further Location resources that are ICUs."""
