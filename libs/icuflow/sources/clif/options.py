"""The options of the source `clif`."""

import polars as pl
from pydantic import field_validator

from icuflow.cleaning.code_maps import CodeMap
from icuflow.sources.clif.codes import normalize_categories
from icuflow.sources.clif.tables import TABLE_PREFIX
from icuflow.sources.custom_codes import CustomCodes
from icuflow.sources.standard.options import StandardOptions


class ClifOptions(StandardOptions):
    site: str = "hospital_id"
    """The attribute that becomes the site, such as `location_type` or `location_name`."""

    @field_validator("mapping")
    @classmethod
    def _normalize_mapping(cls, mapping: CustomCodes | None) -> CustomCodes | None:
        if mapping is None:
            return None
        tables = {
            TABLE_PREFIX + name.casefold().removeprefix(TABLE_PREFIX): _normalize_codes(codes)
            for name, codes in mapping.tables.items()
        }
        return _normalize_codes(mapping).model_copy(update={"tables": tables})

    def list_local_codes(self, table_name: str) -> frozenset[str]:
        """Return the codes that `mapping` lists for the table `table_name`."""
        if self.mapping is None:
            return frozenset()
        return frozenset({*self.mapping.codes, *self.mapping.tables.get(table_name, CodeMap()).codes})


def _normalize_codes[Codes: CodeMap](codes: Codes) -> Codes:
    """Return `codes` with its keys spelled as the rows' codes are."""
    sections = {}
    for name, rules in {"codes": codes.codes, "patterns": codes.patterns}.items():
        keys = pl.Series(list(rules), dtype=pl.String)
        sections[name] = dict(zip(normalize_categories(keys).fill_null(keys), rules.values(), strict=True))
    return codes.model_copy(update=sections)
