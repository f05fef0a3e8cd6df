"""The study key `registry`."""

import re

from pydantic import Field, field_validator

from icuflow.settings import Settings


class Registry(Settings):
    """The MLflow locations of a study's runs and models."""

    namespace: str | None = None
    """The `catalog.schema` prefix of each model's name. In Unity Catalog it defaults to a catalog lake's schema."""
    experiment: str | None = Field(default=None, min_length=1, max_length=500)
    """By default MLflow's active experiment, or else one named after the study."""

    @field_validator("namespace")
    @classmethod
    def _validate_namespace(cls, namespace: str | None) -> str | None:
        if namespace is not None and not re.fullmatch(r"[\w-]{1,255}\.[\w-]{1,255}", namespace):
            raise ValueError(f"'{namespace}' is not a catalog and a schema; write them as in main.icu.")
        return namespace
