"""OMOP's measurements, observations, procedures and devices as event tables."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial

import polars as pl

from icuflow.cleaning.cells import normalize_numbers
from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.ids import read_ids, trim_cells
from icuflow.concepts.dictionary import WEIGHT, list_laboratory_concepts
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import EventTable
from icuflow.sources.omop.options import OmopOptions
from icuflow.sources.omop.stays import get_concept_id
from icuflow.sources.omop.times import resolve_event_times, resolve_interval_times, select_with_times
from icuflow.sources.standard.codes import list_standard_codes

NO_UNIT = "no unit"
"""The unit of a weight that states none. Pounds and kilograms overlap, so it is not guessed."""

_LABORATORY_TYPES = (32856, 44818702)
_ARTERIAL_BY_SPECIMEN = {4047496: True, 4045667: False, 4001226: False}
_PERCENT_UNITS = ("8554", "%")


@dataclass(frozen=True)
class CodeResolver:
    """Selects the code of each row: one that the user's mapping lists, else its concept id, else its source value."""

    local_codes: CodeMap

    @classmethod
    def for_table(cls, name: str, options: OmopOptions) -> "CodeResolver":
        mapping = options.mapping
        table_codes = {key.casefold(): codes for key, codes in mapping.tables.items()} if mapping else {}
        return cls(CodeMap().merge_with(mapping or CodeMap()).merge_with(table_codes.get(name, CodeMap())))

    def list_columns(self, prefix: str) -> dict[str, str]:
        """Return the optional columns that `resolve_codes` reads, in a table whose columns start with `prefix`."""
        columns = {"source_value": f"{prefix}_source_value"}
        return columns | ({"source_concept": f"{prefix}_source_concept_id"} if self.local_codes.codes else {})

    def resolve_codes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Replace `code`, a concept id, and the columns of `list_columns` with the row's `code`."""
        concept_ids = rows.select(get_concept_id("code")).to_series()
        candidates = []
        if self.local_codes.codes or self.local_codes.patterns:
            for cells in (trim_cells(rows[name]) for name in ("source_value", "source_concept") if name in rows):
                listed_codes = list(filter(self._is_local_code, cells.unique().drop_nulls()))
                candidates.append(pl.when(cells.is_in(listed_codes)).then(cells))
        codes = pl.lit(concept_ids)
        if candidates or (concept_ids == 0).any():
            source_value = pl.when(codes == 0).then(pl.col("source_value").cast(pl.String))
            codes = pl.coalesce(*candidates, source_value, codes.cast(pl.String))
        return rows.with_columns(code=codes).drop("source_value", "source_concept", strict=False)

    def _is_local_code(self, code: str) -> bool:
        # A pattern such as `"*": []` only ignores what is otherwise unmapped.
        return code in self.local_codes.codes or bool(self.local_codes.get_rules(code))


@dataclass(frozen=True)
class _ValueTransform:
    """The transform of measurement and observation."""

    options: OmopOptions
    resolver: CodeResolver
    codes: CodeMap
    """With the user's codes."""
    specimens: pl.DataFrame

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = resolve_event_times(self.resolver.resolve_codes(rows), self.options)
        if self.options.decimal_mark != ",":  # otherwise the reader has already replaced the commas
            rows = rows.with_columns(normalize_numbers(rows, "value", self.options.decimal_mark))
        rules = {code: self.codes.get_rules(str(code)) for code in rows["code"].unique()}

        def list_codes(concepts: Container[str]) -> list[object]:
            return [code for code in rules if any(rule.concept in concepts for rule in rules[code])]

        rows = rows.with_columns(
            unit=self._resolve_units(rows), is_laboratory=get_concept_id("type").is_in(_LABORATORY_TYPES)
        )
        # With the time in the key, ids that each export numbers afresh do not make one result replace another.
        result = pl.col("result").cast(pl.Int64, strict=False) ^ pl.col("time").dt.epoch("us")
        is_result = pl.col("code").is_in(list_codes(list_laboratory_concepts()))
        rows = rows.with_columns(result=pl.when(is_result).then(result))
        if weight_codes := [code for code in list_codes({WEIGHT}) if str(code) not in self.resolver.local_codes.codes]:
            is_weight = pl.col("code").is_in(weight_codes)
            rows = rows.with_columns(unit=pl.coalesce("unit", pl.when(is_weight).then(pl.lit(NO_UNIT))))
        if "value_concept" in rows.columns:
            value_concept = "concept " + get_concept_id("value_concept").replace(0, None).cast(pl.String)
            rows = rows.with_columns(text=pl.coalesce(pl.col("text").cast(pl.String), value_concept))
        gas_codes = [code for code in rules if any(rule.arterial is not None for rule in rules[code])]
        if gas_codes and len(self.specimens):
            rows = _flag_arterial_rows(rows, gas_codes, self.specimens)
        return _separate_percentages(rows, list(rules)).drop("type", "unit_concept", "value_concept", strict=False)

    def _resolve_units(self, rows: pl.DataFrame) -> pl.Expr:
        """Return the unit's concept id if the code map knows it, else the source's spelling, else the unknown id."""
        unit_id = get_concept_id("unit_concept")
        texts = {value: str(value) for value in rows.select(unit_id.unique()).to_series() if value}
        known_texts = {value: text for value, text in texts.items() if text in self.codes.units}
        candidates = [pl.col("unit").cast(pl.String)]
        if known_texts:
            candidates.insert(0, unit_id.replace_strict(known_texts, default=None))
        if known_texts != texts:
            candidates.append(unit_id.replace_strict(texts, default=None))
        return pl.coalesce(candidates)


def build_value_table(table: SourceTable, codes: CodeMap, options: OmopOptions, specimens: pl.DataFrame) -> EventTable:
    """Return `table`, which is measurement or observation, with the built-in `codes` and the `read_specimens`."""
    name, resolver = table.name, CodeResolver.for_table(table.name, options)
    is_measurement = name == "measurement"
    columns = {"patient_id": "person_id", "code": f"{name}_concept_id"}
    optional = {"result": f"{name}_id", "type": f"{name}_type_concept_id", "value": "value_as_number"}
    optional |= {"unit_concept": "unit_concept_id", "unit": "unit_source_value", **resolver.list_columns(name)}
    optional["text"] = "value_source_value" if is_measurement else "value_as_string"
    if is_measurement:
        columns["value"] = optional.pop("value")
    if options.mapping:
        optional["value_concept"] = "value_as_concept_id"
    transform = _ValueTransform(options, resolver, codes.merge_with(resolver.local_codes), specimens)
    selection = select_with_times(table, columns, optional, time=name)
    return EventTable(selection, codes, transform, options, is_main=is_measurement)


def build_interval_table(table: SourceTable, codes: CodeMap, options: OmopOptions) -> EventTable:
    """Return `table`, which is procedure_occurrence or device_exposure, with the built-in `codes`."""
    prefix, resolver = table.name.partition("_")[0], CodeResolver.for_table(table.name, options)
    start, end = (
        ("procedure", "procedure_end") if prefix == "procedure" else (f"{table.name}_start", f"{table.name}_end")
    )
    columns = {"patient_id": "person_id", "code": f"{prefix}_concept_id"}
    optional = {"end": f"{end}_datetime", "end_date": f"{end}_date", **resolver.list_columns(prefix)}
    selection = select_with_times(table, columns, optional, time=start)
    return EventTable(selection, codes, partial(_transform_intervals, options, resolver), options, is_main=False)


def read_specimens(reader: TableReader, options: OmopOptions) -> pl.DataFrame:
    """Return the `patient_id` and `time` of each blood specimen with `arterial`, unless two of them disagree."""

    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        arterial = get_concept_id("code").replace_strict(_ARTERIAL_BY_SPECIMEN, default=None)
        rows = resolve_event_times(rows.with_columns(arterial=arterial).drop_nulls("arterial"), options)
        return rows.select(read_ids(rows, "patient_id"), pl.col("time").dt.epoch("us"), "arterial")

    if not (table := reader.find_table("specimen")):
        return pl.DataFrame()
    selection = select_with_times(
        table, {"patient_id": "person_id", "code": "specimen_concept_id"}, {}, time="specimen"
    )
    specimens = reader.collect_selection(selection, parse_batch).drop_nulls().unique()
    return specimens.unique(["patient_id", "time"], keep="none")


def _transform_intervals(options: OmopOptions, resolver: CodeResolver, rows: pl.DataFrame) -> pl.DataFrame:
    return resolve_interval_times(resolver.resolve_codes(rows), options).with_columns(value=1)


def _flag_arterial_rows(rows: pl.DataFrame, gas_codes: list[object], specimens: pl.DataFrame) -> pl.DataFrame:
    indices = rows["code"].is_in(gas_codes).arg_true()
    gases = rows[indices]
    keys = gases.select(read_ids(gases, "patient_id"), pl.col("time").dt.epoch("us"))
    flags = keys.join(specimens, on=["patient_id", "time"], how="left", maintain_order="left")["arterial"]
    return rows.with_columns(flags.clear(len(rows)).scatter(indices, flags))


def _separate_percentages(rows: pl.DataFrame, codes: list[object]) -> pl.DataFrame:
    """Give a percentage under the concept of a white-cell count the code of that percentage."""
    standard_codes = list_standard_codes()
    replacements = {
        str(entry.omop): str(standard_codes[f"{name}_percent"][0].omop)
        for name, entries in standard_codes.items()
        if f"{name}_percent" in standard_codes
        for entry in entries
    }
    if not (old_codes := [code for code in codes if str(code) in replacements]):
        return rows
    new_codes = pl.Series([replacements[str(code)] for code in old_codes]).cast(rows["code"].dtype)
    percent_code = pl.col("code").replace(old_codes, new_codes)
    return rows.with_columns(code=pl.when(pl.col("unit").is_in(_PERCENT_UNITS)).then(percent_code).otherwise("code"))
