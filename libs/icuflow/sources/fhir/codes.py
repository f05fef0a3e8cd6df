"""The code map of each resource type, and the choice among a CodeableConcept's codings.

A code is written `system|code`, as in a FHIR search. `text|name` stands for a concept that is known by its text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache

import polars as pl

from icuflow.cleaning.code_maps import CodeMap, CodeRule, load_code_maps
from icuflow.concepts.dictionary import list_laboratory_concepts
from icuflow.sources.fhir.elements import TEXT, get_display
from icuflow.sources.infection import mark_local_routes
from icuflow.sources.standard.codes import load_standard_codes

LOINC = "http://loinc.org"
MIMIC_SYSTEM_BASE = "http://mimic.mit.edu/fhir/mimic/CodeSystem/"
MIMIC_SYSTEMS = {
    "chartevents": ("mimic-chartevents-d-items", "mimic-d-items"),
    "labevents": ("mimic-d-labitems",),
    "outputevents": ("mimic-d-items",),
    "inputevents": ("mimic-medication-icu",),
    "procedureevents": ("mimic-d-items",),
}
"""The code systems in which MIMIC-IV on FHIR writes the item ids of each table."""
IRRIGANT_ITEMS = ("227488", "227489", "226566")
GCS_ANSWERS = {
    "gcs_eye": ("LA6553-7", "LA6554-5", "LA6555-2", "LA6556-0"),
    "gcs_verbal": ("LA6557-8", "LA6558-6", "LA6559-4", "LA6560-2", "LA6561-0"),
    "gcs_motor": ("LA6562-8", "LA6563-6", "LA6564-4", "LA6565-1", "LA6566-9", "LA6567-7"),
}
"""LOINC's answer codes, for the scores from 1 up."""

_MIMIC_TABLES = {
    "Observation": ("chartevents", "labevents", "outputevents"),
    "MedicationAdministration": ("inputevents",),
    "Procedure": ("procedureevents",),
}
_SYSTEM_SPELLINGS = {
    "https://loinc.org": LOINC,
    "urn:oid:2.16.840.1.113883.6.1": LOINC,
    "urn:oid:2.16.840.1.113883.6.88": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "http://fhir.de/CodeSystem/bfarm/atc": "http://www.whocc.no/atc",
}
_OLD_MIMIC_SYSTEM_BASE = "http://fhir.mimic.mit.edu/CodeSystem/"
_TEXT_PREFIX = "text|"


class _Rank(IntEnum):
    """Of a concept's codings, the first with the lowest rank applies."""

    CUSTOM = 0
    MAPPED = 1
    IGNORED = 2
    UNKNOWN = 3


@cache
def load_resource_codes(resource_type: str, has_irrigant: bool = True) -> CodeMap:
    """Return the built-in code map of `resource_type`. Netting takes a second stage, so it needs `has_irrigant`."""
    mimic_maps = load_code_maps("mimic-iv")
    maps: list[CodeMap] = []
    for table in _MIMIC_TABLES.get(resource_type, ()):
        maps += (_add_prefix(mimic_maps[table], f"{MIMIC_SYSTEM_BASE}{system}|") for system in MIMIC_SYSTEMS[table])
    if resource_type == "Observation":
        maps.append(_add_prefix(load_standard_codes("loinc"), f"{LOINC}|"))
    elif resource_type.startswith("Medication"):
        maps.append(_add_prefix(mimic_maps["prescriptions"], _TEXT_PREFIX))
        maps.append(CodeMap(units=load_standard_codes("loinc").units))
    codes = load_code_maps("fhir")[resource_type]
    for other_codes in maps:
        codes = other_codes.merge_with(codes)
    if has_irrigant:
        return codes
    unnetted_codes = {
        code: tuple(rule.model_copy(update={"net": False}) if rule.net else rule for rule in rules)
        for code, rules in codes.codes.items()
    }
    return codes.model_copy(update={"codes": unnetted_codes})


def load_fhir_codes() -> Mapping[str, CodeMap]:
    """Return the built-in code map of each resource type."""
    return {resource_type: load_resource_codes(resource_type) for resource_type in load_code_maps("fhir")}


@cache
def list_laboratory_codes() -> tuple[str, ...]:
    """Return the built-in codes of laboratory concepts, without their system."""
    names, rules = list_laboratory_concepts(), load_resource_codes("Observation").iter_rules()
    return tuple({code.rpartition("|")[2]: None for code, rule in rules if rule.concept in names})


def _add_prefix(codes: CodeMap, prefix: str) -> CodeMap:
    def rename_keys(entries: Mapping[str, tuple[CodeRule, ...]]) -> dict[str, tuple[CodeRule, ...]]:
        return {prefix + code: rules for code, rules in entries.items()}

    return codes.model_copy(update={"codes": rename_keys(codes.codes), "patterns": rename_keys(codes.patterns)})


@dataclass(frozen=True)
class CodeSelector:
    """Chooses the code of each CodeableConcept: the user's entry first, then a built-in one, then its text."""

    builtin_codes: CodeMap
    custom_codes: CodeMap
    _ranks: dict[str, _Rank] = field(default_factory=dict)

    def select_codes(self, concepts: pl.Series, routes: pl.Series | None = None) -> pl.DataFrame:
        """Return the `code` of each of `concepts`, with a `label` if it is unmapped. Drugs have `routes`."""
        codings = concepts.struct.field("coding").to_frame("coding").with_row_index("index")
        codings = codings.explode("coding", empty_as_null=True, keep_nulls=True).unnest("coding")
        keys = codings.select("system", "code").unique()
        ranked_codes = [self._rank_coding(system, code) for system, code in keys.iter_rows()]
        keys = keys.hstack(pl.DataFrame(ranked_codes, {"key": TEXT, "rank": pl.UInt8}, orient="row"))
        codings = codings.join(keys, on=["system", "code"], how="left", nulls_equal=True, maintain_order="left")
        if len(codings) > len(concepts):
            codings = codings.sort(pl.col("index").cast(pl.Int64) * len(_Rank) + pl.col("rank"), maintain_order=True)
            codings = codings.filter(pl.col("index").ne_missing(pl.col("index").shift()))
        codes, indices = codings["key"].alias("code"), (codings["rank"] >= _Rank.IGNORED).arg_true()
        labels = codes.clear(len(codes)).alias("label")
        if len(indices):
            unknown = codings[indices].with_columns(
                concept=concepts[indices], route=routes[indices] if routes is not None else None
            )
            unknown = unknown.with_columns(label=pl.coalesce("display", get_display(pl.col("concept"))))
            codes = codes.scatter(indices, self._match_texts(unknown, is_drug=routes is not None))
            labels = labels.scatter(indices, unknown["label"])
        return pl.DataFrame([codes, labels])

    def _match_texts(self, unknown: pl.DataFrame, is_drug: bool) -> pl.Series:
        """Return the code of each row of `unknown`: its text if that is mapped or it has no coding."""
        name = pl.coalesce(get_display(pl.col("concept")), "display", "code" if is_drug else None)
        rows = unknown.select("route", code=_TEXT_PREFIX + name)
        texts = (mark_local_routes(rows) if is_drug else rows)["code"]
        mapped_texts = [text for text in texts.unique().drop_nulls() if self._rank_code(text) <= _Rank.MAPPED]
        is_mapped = texts.is_in(mapped_texts).fill_null(False) & (unknown["rank"] == _Rank.UNKNOWN)
        return texts.zip_with(is_mapped | unknown["key"].is_null(), unknown["key"])

    def _rank_coding(self, system: str | None, code: str | None) -> tuple[str | None, int]:
        if code is None:
            return None, _Rank.UNKNOWN
        system, code = (system or "").strip(), code.strip()
        standard_system = _SYSTEM_SPELLINGS.get(system, system).replace(_OLD_MIMIC_SYSTEM_BASE, MIMIC_SYSTEM_BASE)
        key = f"{standard_system}|{code}"
        custom_keys = (text for text in (f"{system}|{code}", key, code) if text in self.custom_codes.codes)
        key = next(custom_keys, key)
        return key, self._rank_code(key)

    def _rank_code(self, code: str) -> _Rank:
        if code not in self._ranks:
            codes = self.builtin_codes
            if code not in codes.codes and self.custom_codes.has_entry(code):
                codes = self.custom_codes
            rank = _Rank.MAPPED if codes.get_rules(code) else _Rank.IGNORED if codes.has_entry(code) else _Rank.UNKNOWN
            self._ranks[code] = _Rank.CUSTOM if code in self.custom_codes.codes else rank
        return self._ranks[code]
