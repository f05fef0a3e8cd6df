"""OMOP's drug exposures as infusions and antibiotics. The model has no column for a rate."""

from dataclasses import dataclass

import polars as pl

from icuflow.cleaning.code_maps import CodeMap
from icuflow.concepts.dictionary import load_dictionary
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.infection import mark_local_routes
from icuflow.sources.interface import EventTable
from icuflow.sources.omop.events import CodeResolver
from icuflow.sources.omop.options import OmopOptions
from icuflow.sources.omop.stays import get_concept_id
from icuflow.sources.omop.times import resolve_interval_times, select_with_times

NOT_ADMINISTERED = "order or dispensing of an infusion, and no record of its administration"
NOT_AN_INFUSION = "single dose, or not intravenous"
UNSTATED_RATE = "an unstated rate"

_ORDER_TYPES = (32825, 32833, 32838, 32839, 32869, 38000175, 38000177)
_INTRAVENOUS_ROUTES = (0, 4171047, 4112421)
_RATE_PATTERN = r"(?i)(?:^|@)\s*(?<rate>\d*\.?\d+)\s*(?<unit>[a-zµμ]+(?:/kg)?/(?:min|minute|h|hr|hour|uur))\b"
"""A rate in `sig`: alone, or after the amount and `@`, as AmsterdamUMCdb writes it."""
_DUTCH_UNITS = {"/uur": "/h", "IE/": "U/", "E/": "U/"}


@dataclass(frozen=True)
class _DrugTransform:
    options: OmopOptions
    resolver: CodeResolver
    codes: CodeMap
    """With the user's codes."""
    names: pl.DataFrame
    rate_concepts: frozenset[str]

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        source_names = rows["source_value"].cast(pl.String)
        rows = self.resolver.resolve_codes(rows).cast({"code": pl.String})
        # A product's concept id says nothing without the vocabulary, so its name is matched.
        code, is_listed = pl.col("code"), pl.col("code").is_in(list(self.codes.codes))
        name = pl.coalesce(code.replace_strict(self.names["record_id"], self.names["name"], default=None), source_names)
        rows = mark_local_routes(
            rows.with_columns(code=pl.when(is_listed).then(code).otherwise(pl.coalesce(name, code)))
        )
        rows = resolve_interval_times(rows, self.options)

        is_infusion = code.is_in(list(filter(self._is_infusion, rows["code"].unique())))
        rate = pl.col("sig").cast(pl.String).str.extract_groups(_RATE_PATTERN).struct
        has_duration = pl.col("time").is_not_null() & (pl.col("end").is_not_null() | rate["rate"].is_not_null())
        reason = (
            pl.when(get_concept_id("type").is_in(_ORDER_TYPES))
            .then(pl.lit(NOT_ADMINISTERED))
            .when(~has_duration | ~get_concept_id("route_concept").is_in(_INTRAVENOUS_ROUTES))
            .then(pl.lit(NOT_AN_INFUSION))
        )
        return rows.with_columns(
            pl.when(is_infusion).then("end"),
            drop=pl.when(is_infusion).then(reason),
            value=pl.when(is_infusion).then(rate["rate"].cast(pl.Float64)).fill_null(1),
            unit=pl.when(is_infusion).then(rate["unit"].str.replace_many(_DUTCH_UNITS).fill_null(UNSTATED_RATE)),
        ).drop("sig", "type", "route_concept")

    def _is_infusion(self, code: str) -> bool:
        return any(rule.concept in self.rate_concepts for rule in self.codes.get_rules(code))


def build_drug_table(table: SourceTable, codes: CodeMap, options: OmopOptions, names: pl.DataFrame) -> EventTable:
    """Return drug_exposure with the built-in `codes`. `names` has the `name` of a drug's id in `record_id`."""
    resolver = CodeResolver.for_table(table.name, options)
    optional = {"end": "drug_exposure_end_datetime", "end_date": "drug_exposure_end_date", "sig": "sig"}
    optional |= {"type": "drug_type_concept_id", "route_concept": "route_concept_id", "route": "route_source_value"}
    columns = {"patient_id": "person_id", "code": "drug_concept_id"}
    selection = select_with_times(table, columns, optional | resolver.list_columns("drug"), time="drug_exposure_start")
    dictionary = load_dictionary(options.mapping.own_concepts if options.mapping else {})
    rate_concepts = frozenset(name for name, concept in dictionary.items() if concept.kind == "rate")
    transform = _DrugTransform(options, resolver, codes.merge_with(resolver.local_codes), names, rate_concepts)
    return EventTable(selection, codes, transform, options, is_main=False)


def read_drug_names(reader: TableReader, codes: CodeMap) -> pl.DataFrame | None:
    """Return the `record_id` and `name` of the drugs in the table `concept` that a pattern of `codes` may match."""
    table = reader.find_table("concept")
    if not table or not all(map(table.has_column, ("concept_id", "concept_name", "domain_id"))):
        return None
    stems = [max(pattern.split("*"), key=len) for pattern, rules in codes.patterns.items() if rules]

    def select_drugs(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.cast({"domain": pl.String, "name": pl.String}).filter(domain="Drug")
        rows = rows.filter(pl.col("name").str.contains_any(stems, ascii_case_insensitive=True))
        return rows.select(get_concept_id("record_id").cast(pl.String), "name")

    selection = table.select_columns({"record_id": "concept_id", "name": "concept_name", "domain": "domain_id"})
    return reader.collect_selection(selection, select_drugs).unique("record_id")
