"""The Medical Event Data Standard. MIMIC-IV's conversion needs no settings; other data sets need a code map."""

from functools import partial, reduce
from typing import Any

import polars as pl
from pydantic import Field, model_validator

from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.cleaning.ids import read_ids
from icuflow.concepts.dictionary import Concept, load_dictionary
from icuflow.readers.table_reader import TableReader
from icuflow.sources.custom_codes import read_mapping
from icuflow.sources.infection import mark_local_routes
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.meds.stays import REQUIRED_COLUMNS, StayCodes, join_next_end, read_meds_stays
from icuflow.sources.mimic.specimens import MIMIC_IV_SPECIMEN_TYPE, flag_arterial_specimens
from icuflow.sources.table_specs import read_code_labels

STOP_ROW = "end of an interval, joined to its start"

# MIMIC_IV_MEDS wrote LAB//220045//bpm and INFUSION_START//221906 up to 0.3, and from 0.4 writes
# ICU_CHART//220045//bpm and INFUSION//START//221906//mcg/kg/min.
_ITEM_CODE_PATTERN = (
    r"^(?:LAB(?://RESULT)?|ICU_CHART|SUBJECT_FLUID_OUTPUT|(?:INFUSION_|INFUSION//|PROCEDURE//)(?<edge>START|END))"
    r"//(?<item>\d+)(?://(?<unit>.*))?$"
)
_COLLECTION_CODE_PATTERN = r"^LAB//SPECIMEN_COLLECTED//(\d+)(?://|$)"
_DRUG_ORDER_PREFIX = "MEDICATION//START//"
_DOSING_WEIGHT_CODES = ["SUBJECT_WEIGHT_AT_INFUSION", "SUBJECT_WEIGHT_AT_INFUSION//KG"]
_ADMINISTRATIVE_PREFIXES = ("MEDS_BIRTH", "MEDS_DEATH", "DIAGNOSIS//", "PROCEDURE//ICD//")
_NON_CONCEPT_PREFIXES = (*_ADMINISTRATIVE_PREFIXES, "LAB//SPECIMEN_COLLECTED//", "SUBJECT_WEIGHT_AT_INFUSION")


class MedsOptions(StayCodes, CodeMap):
    """The settings of the source `meds`. Their code map takes precedence over MIMIC-IV's."""

    own_concepts: dict[str, Concept] = Field(default_factory=dict, alias="concepts")

    @model_validator(mode="before")
    @classmethod
    def _apply_mapping_defaults(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Replace the key `mapping` of `data`, a dict or YAML file of these settings, with its keys."""
        settings = dict(data)
        return settings if (mapping := settings.pop("mapping", None)) is None else read_mapping(mapping) | settings


def _read_extract(reader: TableReader, options: MedsOptions) -> SourceExtract:
    table = reader.get_table("data")
    stays, facts = read_meds_stays(reader, table, options)
    dictionary = load_dictionary(options.own_concepts)
    codes = reduce(CodeMap.merge_with, [*_list_mimic_code_maps(), _list_ignored_codes(options), options])
    codes.validate_rules(dictionary)
    optional = {"value": "numeric_value", "text": "text_value", "unit": "unit", "order": "order_id", "route": "route"}
    selection = table.select_columns(REQUIRED_COLUMNS, {"stay_id": options.stay_id_column} | optional)
    transform = partial(_transform_events, options)
    events = EventTable(selection, codes, transform, options, accepts_concept_names=True, needs_whole_patients=True)
    return SourceExtract(facts, stays, (events,), dictionary=dictionary, code_labels=_read_labels(reader, options))


def _list_mimic_code_maps() -> list[CodeMap]:
    """Return MIMIC-IV's maps of item ids, and its drug names as they appear in the code of an order's start."""
    code_maps = load_code_maps("mimic-iv")
    patterns = {_DRUG_ORDER_PREFIX + pattern: rules for pattern, rules in code_maps["prescriptions"].patterns.items()}
    return [*(codes for codes in code_maps.values() if codes.codes), CodeMap(patterns=patterns)]


def _read_labels(reader: TableReader, user_codes: CodeMap) -> dict[str, str]:
    """Return the description of each code in the metadata, under its item id if `_transform_events` reduces it."""
    labels = read_code_labels(reader, ["codes"], "code", "description")
    codes = _parse_codes(user_codes, pl.Series(list(labels), dtype=pl.String)).select("code", "item").drop_nulls()
    return labels | {item: labels[code] for code, item in codes.sort("code").iter_rows()}


def _list_ignored_codes(options: MedsOptions) -> CodeMap:
    """Map the codes that describe stays, patients or other rows to no concept, so that they do not count as unknown."""
    codes = options.stay_codes
    patterns = [*codes, *(f"{code}//*" for code in codes), *(f"{prefix}*" for prefix in _NON_CONCEPT_PREFIXES)]
    return CodeMap(patterns=dict.fromkeys(patterns, ()))


def _transform_events(user_codes: CodeMap, rows: pl.DataFrame) -> pl.DataFrame:
    """Convert `rows` to events. MEDS sorts by subject and time, so a batch contains every row that it refers to."""
    is_drug_order = pl.col("code").cast(pl.String).str.starts_with(_DRUG_ORDER_PREFIX)
    rows = mark_local_routes(rows.with_columns(route=pl.when(is_drug_order).then("route")))
    parsed_codes = _parse_codes(user_codes, rows["code"])
    rows = rows.with_columns(read_ids(rows, "stay_id")).join(parsed_codes, on="code", how="left")
    rows = rows.with_columns(code=pl.coalesce("item", "code"), unit=pl.coalesce("unit_in_code", "unit"))
    rows = _add_end_times(_add_dosing_weights(_add_arterial_flags(rows)))
    return rows.drop("item", "unit_in_code", "edge", "collected_item", "order")


def _parse_codes(user_codes: CodeMap, codes: pl.Series) -> pl.DataFrame:
    """Split the `codes` that `user_codes` does not map into fields, such as the item and unit of LAB//220045//bpm."""
    mimic_codes = [code for code in codes.unique().drop_nulls() if not user_codes.get_rules(code)]
    fields = pl.col("code").str.extract_groups(_ITEM_CODE_PATTERN).struct
    return pl.DataFrame({"code": mimic_codes}, {"code": pl.String}).select(
        "code",
        item=fields["item"],
        unit_in_code=fields["unit"].str.strip_chars().replace(["UNK", ""], None),
        edge=fields["edge"],
        collected_item=pl.col("code").str.extract(_COLLECTION_CODE_PATTERN),
    )


def _add_arterial_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `arterial` to the blood-gas `rows`.

    A specimen is identified by its patient and collection time. If collections are not recorded, that is `time`.
    """
    rules = load_code_maps("mimic-iv")["labevents"].iter_rules()
    gas_items = [MIMIC_IV_SPECIMEN_TYPE, *(item for item, rule in rules if rule.arterial is not None)]
    result_key, specimen_key = ["patient_id", "code", "time"], ["patient_id", "collection_time"]
    results = rows.filter(pl.col("code").is_in(gas_items)).select(*result_key, "text")
    collections = rows.select("patient_id", "time", code="collected_item").filter(pl.col("code").is_in(gas_items))
    matches = _match_collections(results.select(result_key), collections)
    type_rows = results.filter(code=MIMIC_IV_SPECIMEN_TYPE).join(matches, on=result_key)
    flags = matches.join(flag_arterial_specimens(type_rows, specimen_key), on=specimen_key)
    return rows.join(flags.select(*result_key, "arterial"), on=result_key, how="left")


def _match_collections(results: pl.DataFrame, collections: pl.DataFrame) -> pl.DataFrame:
    """Add `collection_time` to the distinct `results`. It is null if two `collections` of the item were pending."""
    key = ["patient_id", "code"]
    collections = collections.drop_nulls().unique().sort("time")
    collections = collections.with_columns(collection_time="time", rank=pl.int_range(1, pl.len() + 1).over(key))
    results = results.drop_nulls().unique().sort("time")
    matches = results.join_asof(collections, on="time", by=key, check_sortedness=False)
    rank = pl.col("rank").fill_null(0)
    is_unique = rank - rank.shift(fill_value=0).over(key) == 1
    return matches.with_columns(collection_time=pl.when(rank == 0).then("time").when(is_unique).then("collection_time"))


def _add_dosing_weights(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `weight` to `rows`. An infusion's dosing weight is a separate event, at the infusion's start time."""
    key = ["patient_id", "time"]
    weights = rows.filter(pl.col("code").is_in(_DOSING_WEIGHT_CODES)).group_by(key).agg(weight=pl.max("value"))
    return rows.join(weights, on=key, how="left")


def _add_end_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each START in `rows` the time of the next END of its item and order, and mark the ENDs to be dropped."""
    key = ["patient_id", "code", "order"]
    rows = rows.with_columns(pl.col("order").cast(pl.String).fill_null(""))
    is_start = (pl.col("edge") == "START").fill_null(False) & pl.col("time").is_not_null()
    ends = rows.filter(edge="END").select(*key, end="time").drop_nulls().sort("end")
    rows = pl.concat([rows.filter(~is_start), join_next_end(rows.filter(is_start), ends, "time", key)], how="diagonal")
    return rows.with_columns(drop=pl.when(edge="END").then(pl.lit(STOP_ROW)))


SOURCE = Source(_read_extract, MedsOptions, reads_mapping=True)
