"""CLIF's code maps, the spelling of its categories, and the code that each row gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from icuflow.cleaning.cells import as_text
from icuflow.cleaning.code_maps import CodeMap, load_code_maps

_RENAMED_CATEGORIES = {
    # Discharge categories
    "acute_care_hospital": "acute_care_hosp",
    "acute_inpatient_rehab_facility": "acute_ip_rehab",
    "against_medical_advice_ama": "ama",
    "long_term_care_hospital_ltach": "ltach",
    "psychiatric_hospital": "mental_health_hosp",
    "skilled_nursing_facility_snf": "snf",
    # Respiratory devices and modes
    "high_flow_nc": "hfnc",
    "assist_control_volume_control": "acvc",
    "pressure_regulated_volume_control": "prvc",
    "pressure_support_cpap": "ps_or_cpap",
}
"""The name in 3.0 of each category of 2.1 that changed in more than its letter case."""
_NO_CATEGORY = ("other", "no_mapping")


@cache
def load_clif_codes() -> dict[str, CodeMap]:
    """Return the code map of each event table, by its name without the prefix."""
    inherited_maps = load_code_maps("antibiotics")
    code_maps = {name: codes for name, codes in load_code_maps("clif").items() if name not in inherited_maps}
    antibiotics = inherited_maps["prescriptions"].merge_with(code_maps["medication_admin_intermittent"])
    return code_maps | {"medication_admin_intermittent": antibiotics}


def normalize_categories(cells: pl.Series) -> pl.Series:
    """Return `cells` as CLIF 3.0 spells them: in lower snake case. The wildcards of a pattern are kept."""
    cells = cells.cast(pl.String)
    distinct_cells = cells.unique()
    names = as_text(distinct_cells).str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}%#*?]+", "_").str.strip_chars("_")
    names = names.replace({"": None, **_RENAMED_CATEGORIES})
    return cells.replace_strict(distinct_cells, names, default=None, return_dtype=pl.String)


@dataclass(frozen=True)
class CodeResolver:
    """Selects each row's code: the site's name if the user's mapping lists it, else the category, else the name."""

    builtin_codes: frozenset[str]
    local_codes: frozenset[str]

    def resolve_codes(
        self, rows: pl.DataFrame, qualifier: pl.Expr | None = None, **columns: Callable[[pl.DataFrame], pl.Series]
    ) -> pl.DataFrame:
        """Replace `code`, a category, and `name` of `rows` with the row's `code`.

        Args:
            rows: A batch.
            qualifier: A specimen or route that the category's concept excludes, which is appended to the code.
            columns: Functions that compute further columns from the distinct rows.

        `qualifier` and `columns` see normalized categories, and `columns` also the final `code`.
        """
        inputs = list(dict.fromkeys(["code", "name", *(qualifier.meta.root_names() if qualifier is not None else ())]))
        rows = rows.with_columns(pl.col(inputs).cast(pl.String))
        keys = rows.select(inputs).unique()
        values = pl.DataFrame(map(normalize_categories, keys))
        values = values.with_columns(code=self._build_code(pl.lit(None, pl.String) if qualifier is None else qualifier))
        outputs: Mapping[str, pl.Series] = {name: function(values) for name, function in columns.items()}
        keys = keys.with_columns(_code=values["code"], **outputs)
        rows = rows.join(keys, on=inputs, how="left", nulls_equal=True, maintain_order="left")
        return rows.drop(inputs).rename({"_code": "code"})

    def _build_code(self, qualifier: pl.Expr) -> pl.Expr:
        category, name = pl.col("code"), pl.col("name")
        # A row that the site left without a category may be anything, such as creatinine in urine.
        is_builtin = name.is_in(list(self.builtin_codes))
        own_name = pl.when(is_builtin).then(name + "_uncategorized").otherwise(name)
        code = pl.coalesce(pl.when(~category.is_in(_NO_CATEGORY)).then(category), own_name, category)
        is_listed = own_name.is_in(list(self.local_codes)) & name.ne_missing(category)
        return pl.when(is_listed).then(own_name).otherwise(pl.coalesce(code + "_" + qualifier, code))
