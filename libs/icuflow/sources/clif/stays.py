"""Reads CLIF's patients, hospitalizations, unit rows and diagnoses as the records of `standard.records`."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.stay_attributes import flag_diagnoses_by_code
from icuflow.cleaning.stay_columns import parse_stay_columns
from icuflow.cleaning.time_zones import get_zone_flags
from icuflow.cleaning.timestamps import convert_to_utc, get_day_end, parse_times, read_midnights_as_dates
from icuflow.durations import DAY
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.clif.codes import normalize_categories
from icuflow.sources.clif.options import ClifOptions

RECORD_KINDS = {"patient": "patient", "hospitalization": "admission", "adt": "unit", "hospital_diagnosis": "diagnosis"}
"""The kind of the records of each table."""
LIVE_DISCHARGES = (
    *("home", "snf", "acute_ip_rehab", "hospice", "ltach", "acute_care_hosp", "group_home", "chemical_dependency"),
    *("ama", "assisted_living", "other", "mental_health_hosp", "shelter", "jail"),
)


def read_records(
    reader: TableReader, tables: Mapping[str, SourceTable], options: ClifOptions
) -> dict[str, pl.DataFrame]:
    """Return the input of `merge_records` for those of `RECORD_KINDS` that `tables` has.

    Raises:
        IcuflowError: If a table lacks a required column, or a cell cannot be parsed.
    """
    readers: dict[str, Callable[[TableReader, SourceTable], pl.DataFrame]] = {
        "patient": partial(_read_patients, options),
        "admission": partial(_read_admissions, options),
        "unit": partial(_read_units, options),
        "diagnosis": _read_diagnoses,
    }
    return {kind: readers[kind](reader, tables[name]) for name, kind in RECORD_KINDS.items() if name in tables}


def _read_patients(options: ClifOptions, reader: TableReader, table: SourceTable) -> pl.DataFrame:
    categories = {name: f"{name}_category" for name in ("sex", "race", "ethnicity", "language")}

    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(
            read_ids(rows, "record_id"),
            *(normalize_categories(rows[name]) for name in categories),
            *_parse_death_times(rows, options),
            birth_date=parse_times(rows, "birth_date", options).values.dt.date(),
        )

    optional = categories | {"birth_date": "birth_date", "death_time": "death_dttm"}
    return reader.collect_selection(table.select_columns({"record_id": "patient_id"}, optional), parse_batch)


def _parse_death_times(rows: pl.DataFrame, options: ClifOptions) -> list[pl.Series]:
    """Return `death_time` and its zone flags. A registry's date is stored as 00:00, in UTC or on the local clock."""
    parsed, time_zone = parse_times(rows, "death_time", options), options.time_zone
    is_date = (parsed.values.to_physical() % DAY == 0).fill_null(False)
    day_ends = get_day_end(convert_to_utc(parsed.values, time_zone, "earliest"), time_zone)
    times = day_ends.zip_with(is_date, read_midnights_as_dates(parsed.to_upper_bounds(), time_zone))
    return [times.alias("death_time"), get_zone_flags(parsed).set(is_date, None)]


def _read_admissions(options: ClifOptions, reader: TableReader, table: SourceTable) -> pl.DataFrame:
    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        rows = parse_stay_columns(rows, options).with_columns(
            *(read_ids(rows, name) for name in ("record_id", "joined_id")),
            *(normalize_categories(rows[name]) for name in ("discharge_location", "admission_class")),
        )
        category, end_time = pl.col("discharge_location"), pl.col("hospital_discharge_time")
        is_open = category.eq_missing("still_admitted")
        return rows.with_columns(
            pl.col("age").cast(pl.String),
            hospital_discharge_time=pl.when(~is_open).then(end_time),
            placeholder_time=pl.when(is_open).then(end_time),
            died=pl.when(category == "expired").then(True).when(category.is_in(LIVE_DISCHARGES)).then(False),
            transferred=category == "acute_care_hosp",
        )

    columns = {
        "record_id": "hospitalization_id",
        "patient_id": "patient_id",
        "discharge_location": "discharge_category",
    }
    columns |= {"hospital_admit_time": "admission_dttm", "hospital_discharge_time": "discharge_dttm"}
    optional = {"joined_id": "hospitalization_joined_id", "age": "age_at_admission"}
    optional["admission_class"] = "admission_type_category"
    return reader.collect_selection(table.select_columns(columns, optional), parse_batch)


def _read_units(options: ClifOptions, reader: TableReader, table: SourceTable) -> pl.DataFrame:
    """Return the rows of adt. They have no id, so one is made from the hospitalization and the start."""
    admit_time, discharge_time = pl.col("admit_time"), pl.col("discharge_time")

    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        rows = parse_stay_columns(rows, options).with_columns(
            read_ids(rows, "hospital_id"),
            pl.col("location_name").cast(pl.String),
            *(normalize_categories(rows[name]) for name in ("category", "location_type", "hospital_type")),
        )
        return rows.with_columns(
            record_id=pl.col("admission_id") + "-" + admit_time.dt.strftime("%Y%m%dT%H%M%S").fill_null("undated"),
            is_icu=pl.col("category").eq_missing("icu"),
            site=pl.coalesce("location_name", "location_type"),
        )

    columns = {"admission_id": "hospitalization_id", "category": "location_category"}
    columns |= {"admit_time": "in_dttm", "discharge_time": "out_dttm"}
    optional = ["hospital_id", "hospital_type", "location_name", "location_type"]
    rows = reader.collect_selection(table.select_columns(columns, optional), parse_batch)
    # Rows with one start are an instant's assignment of a bed, or an open and a closed copy.
    has_duration = discharge_time.ne_missing(admit_time)
    return rows.sort(has_duration, "is_icu", discharge_time, *optional).unique("record_id", keep="last")


def _read_diagnoses(reader: TableReader, table: SourceTable) -> pl.DataFrame:
    def flag_batch(rows: pl.DataFrame) -> pl.DataFrame:
        version = pl.col("icd_version").cast(pl.String).str.extract("(9|10)")
        return flag_diagnoses_by_code(rows.with_columns(version, read_ids(rows, "admission_id")), "admission_id")

    columns = {"admission_id": "hospitalization_id", "icd_code": "diagnosis_code"}
    selection = table.select_columns(columns | {"icd_version": "diagnosis_code_format"})
    flags = reader.collect_selection(selection, flag_batch).group_by("admission_id").agg(pl.all().any())
    return flags.with_columns(record_id="admission_id")
