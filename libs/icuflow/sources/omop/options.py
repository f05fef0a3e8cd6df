"""The options of the source `omop`."""

from typing import Annotated

from pydantic import BeforeValidator

from icuflow.sources.standard.options import StandardOptions, split_list


class OmopOptions(StandardOptions):
    icu_concepts: Annotated[tuple[int, ...], BeforeValidator(split_list)] = (
        *(32037, 581379, 4148981),  # intensive care in general
        *(40481392, 4305366, 4149943, 763903),  # medical, surgical, cardiac and trauma units
    )
    """The concept ids that mark a visit detail, a visit or a care site as an ICU."""
    icu_care_sites: Annotated[tuple[str, ...], BeforeValidator(split_list)] = ()
    """The ids or names of further care sites that are ICUs."""
