"""Derives the patients, admissions and unit rows of `sources/standard` from the stored FHIR records.

They are derived again after each increment, since an encounter's role depends on its parent and its locations.
"""

from dataclasses import replace
from datetime import datetime

import polars as pl

from icuflow.cleaning.stay_dates import is_date
from icuflow.cleaning.timestamps import MICROSECOND, TIMESTAMP_TYPE, convert_to_utc
from icuflow.sources.fhir.elements import TEXT, apply_aliases
from icuflow.sources.fhir.options import FhirOptions
from icuflow.sources.fhir.records import LOCATION_ENTRIES, get_aliases, get_withdrawn_ids
from icuflow.sources.standard.records import StayRecords, add_missing_columns, merge_records

_ICU_NAME = r"(?i)\b([a-z]{0,3}ICU|CCU)\d*\b|intensive care|critical care|coronary care|intensivstation"
_OTHER_NAME = r"(?i)clinic\b|associates|step.?down|intermediate|follow.?up|\bpost\b|waiting"
"""A name that mentions intensive care and is not an ICU's."""
_INPATIENT_CLASSES = r"(?i)^(IMP|ACUTE|NONAC|OBSENC|I|inpatient.*)$"
_AMBULATORY_CLASSES = ("AMB", "VR", "HH", "FLD")
_IGNORED_STATUSES = ("planned", "cancelled", "entered-in-error")
_MAX_DEPTH = 6
"""How many `partOf` references are followed: bed, room, unit, floor, building and site."""

_FLAG = pl.Boolean()
_COLUMN_TYPES: dict[str, dict[str, pl.DataType]] = {
    "patient": {
        **{"sex": TEXT, "birth_year": pl.Float64(), "birth_date": pl.Date()},
        **{"death_time": TIMESTAMP_TYPE, "death_period": TEXT, "is_deceased": _FLAG},
    },
    "encounter": {
        **dict.fromkeys(("admit_time", "discharge_time"), TIMESTAMP_TYPE),
        **dict.fromkeys(("status", "parent_id", "source_id", "class_code", "locations"), TEXT),
        **dict.fromkeys(("organization_id", "organization_name"), TEXT),
        **dict.fromkeys(("is_whole_stay", "is_icu", "died", "transferred"), _FLAG),
        "utc_offset_minutes": pl.Int32(),
    },
    "location": {"name": TEXT, "parent_id": TEXT, "is_icu": _FLAG},
    "organization": {"name": TEXT},
}


def derive_stay_records(stored: StayRecords, options: FhirOptions) -> StayRecords:
    """Return the records from which `build_extract` builds the stays."""
    encounters = get_encounters(stored)
    offset = pl.coalesce(
        "utc_offset_minutes", pl.min("utc_offset_minutes").over("patient_id"), pl.min("utc_offset_minutes")
    )
    encounters = encounters.with_columns(utc_offset_minutes=offset)
    encounters = _assign_admissions(_convert_dates(encounters, ["admit_time", "discharge_time"], options))
    patients = _get_rows(stored, "patient")
    frames = {
        "patient": patients.select("record_id", "sex", "birth_year", "birth_date"),
        "death": _build_deaths(patients, encounters, options),
        "admission": _build_admissions(encounters, stored),
        "unit": _build_units(encounters, stored, options),
    }
    zoned_times = stored.zoned_times
    if not options.time_zone and encounters["utc_offset_minutes"].count():
        zoned_times = True
    return replace(merge_records(None, frames, options), zoned_times=zoned_times, has_input=stored.has_input)


def get_encounters(stored: StayRecords) -> pl.DataFrame:
    """Return the encounters in `stored` that took place, of the patients who were not deleted."""
    deleted_patients = get_withdrawn_ids(stored.get_rows("withdrawal"), "Patient")["patient_id"]
    encounters = _get_rows(stored, "encounter").filter(
        ~pl.col("status").fill_null("").is_in(_IGNORED_STATUSES),
        ~pl.col("patient_id").is_in(deleted_patients.implode()).fill_null(False),
    )
    return encounters.with_columns(apply_aliases(encounters["parent_id"], get_aliases(stored, "Encounter")))


def _get_rows(stored: StayRecords, kind: str) -> pl.DataFrame:
    deleted_ids = get_withdrawn_ids(stored.get_rows("withdrawal"), kind.capitalize())["id"]
    rows = add_missing_columns(stored.get_rows(kind), _COLUMN_TYPES[kind])
    return rows.filter(~pl.col("record_id").is_in(deleted_ids.implode()))


def _convert_dates(rows: pl.DataFrame, names: list[str], options: FhirOptions) -> pl.DataFrame:
    """Convert the local day ends in the columns `names` to UTC, by `time_zone` or else by `utc_offset_minutes`."""
    for name in names:
        day_ends = pl.col(name) - pl.duration(minutes=pl.col("utc_offset_minutes").fill_null(0))
        if options.time_zone:
            day_ends = pl.lit(convert_to_utc(rows[name] + MICROSECOND, options.time_zone, "earliest") - MICROSECOND)
        rows = rows.with_columns(pl.when(is_date(pl.col(name))).then(day_ends).otherwise(name).alias(name))
    return rows


def _look_up(keys: pl.Series, rows: pl.DataFrame, column: str) -> pl.Series:
    """Return `column` of the one of `rows` whose `record_id` is each of `keys`, or null."""
    matches = keys.to_frame("record_id").join(
        rows.select("record_id", value=column), "record_id", "left", maintain_order="left"
    )
    return matches["value"].alias(column)


def _assign_admissions(encounters: pl.DataFrame) -> pl.DataFrame:
    """Add `admission_id`, from the outermost encounter of which each is a part, and `is_admission` for those."""
    roots = encounters.filter(pl.col("parent_id").is_null())
    # An ICU encounter that names no parent still belongs to the patient's admission in which it starts.
    pairs = roots.filter("is_icu").join(roots.filter(~pl.col("is_icu")), on="patient_id", suffix="_outer")
    is_inside = (pl.col("admit_time_outer") <= pl.col("admit_time")) & pl.coalesce(
        pl.col("admit_time") < pl.col("discharge_time_outer"),
        pl.col("class_code_outer").str.contains(_INPATIENT_CLASSES),
    )
    pairs = pairs.filter(is_inside).sort("discharge_time_outer", "admit_time_outer", "record_id_outer", nulls_last=True)
    outer_ids = _look_up(encounters["record_id"], pairs.unique("record_id", keep="last"), "record_id_outer")
    encounters = encounters.with_columns(pl.col("parent_id").fill_null(outer_ids))
    root_ids = encounters["record_id"]
    for _ in range(_MAX_DEPTH):
        if not (parent_ids := _look_up(root_ids, encounters, "parent_id")).count():
            break
        root_ids = parent_ids.fill_null(root_ids)
    return encounters.with_columns(
        admission_id=_look_up(root_ids, encounters, "source_id").fill_null(root_ids),
        is_admission=pl.col("record_id") == root_ids,
    )


def _build_deaths(patients: pl.DataFrame, encounters: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    """Return the deaths. One with only a year, a month or no time makes the outcome of an admission then unknown."""
    offsets = (
        encounters.sort("admit_time", "record_id")
        .unique("patient_id", keep="last")
        .with_columns(record_id="patient_id")
    )
    deaths = patients.filter("is_deceased")
    deaths = deaths.with_columns(_look_up(deaths["record_id"], offsets, "utc_offset_minutes"))
    period = pl.col("death_period")
    period_start = (period + "-01-01").str.head(10).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    period_end = period_start.dt.offset_by(
        pl.when(period.str.len_bytes() == 4).then(pl.lit("1y")).otherwise(pl.lit("1mo"))
    )
    deaths = deaths.with_columns(
        death_time=pl.coalesce("death_time", period_end - MICROSECOND),
        earliest_death_time=pl.when(pl.col("death_time").is_null()).then(period_start.fill_null(datetime(1, 1, 1))),
    )
    return _convert_dates(deaths, ["death_time"], options).select("record_id", "death_time", "earliest_death_time")


def _build_admissions(encounters: pl.DataFrame, stored: StayRecords) -> pl.DataFrame:
    # A unit's encounter may be the only one that records the death.
    died = pl.when(pl.col("died").any().over("admission_id")).then(True).otherwise("died")
    admissions = encounters.with_columns(died=died).filter("is_admission")
    organization_ids = apply_aliases(admissions["organization_id"], get_aliases(stored, "Organization"))
    hospitals = _look_up(organization_ids, _get_rows(stored, "organization"), "name").fill_null(
        admissions["organization_name"]
    )
    return admissions.select(
        "patient_id",
        "died",
        "transferred",
        *([hospitals.alias("hospital")] if hospitals.count() else []),
        record_id="admission_id",
        hospital_admit_time="admit_time",
        hospital_discharge_time="discharge_time",
        site=hospitals,
        is_inpatient=pl.col("source_id").is_not_null() | pl.col("class_code").str.contains(_INPATIENT_CLASSES),
    )


def _build_units(encounters: pl.DataFrame, stored: StayRecords, options: FhirOptions) -> pl.DataFrame:
    """Return a row for each entry in `location`, or for the whole of an ICU encounter that has no timed ICU entry."""
    entries = _list_location_entries(encounters, stored, options)
    timed_ids = entries.filter("is_icu_location", "has_period", ~pl.col("is_whole_stay"))["record_id"]
    is_one_unit = pl.col("is_icu") & ~pl.col("record_id").is_in(timed_ids.implode())
    units = encounters.filter(is_one_unit)
    first_entries = entries.sort(~pl.col("is_icu_location"), "start", maintain_order=True).unique(
        "record_id", keep="first"
    )
    units = units.with_columns(
        _look_up(units["record_id"], first_entries, "site").fill_null("ICU"), stay_id="source_id"
    )
    entries = entries.filter(~is_one_unit)
    if encounters["is_whole_stay"].any():  # MIMIC's admissions repeat its ICU stays as locations, with other bounds.
        entries = entries.filter(pl.col("source_id").is_null())
    entries = entries.sort(~pl.col("is_icu_location"), "start", maintain_order=True)
    number = 1 + pl.int_range(pl.len()).over("record_id")
    entries = entries.select(
        "admission_id",
        "patient_id",
        "site",
        record_id=pl.when(number > 1).then(pl.format("{}/{}", "record_id", number)).otherwise("record_id"),
        admit_time="start",
        discharge_time="end",
        is_icu="is_icu_location",
    )
    units = pl.concat([units.select(*entries.columns, "stay_id", "is_whole_stay"), entries], how="diagonal")
    return units.filter(pl.col("is_icu").any().over("admission_id"))


def _list_location_entries(encounters: pl.DataFrame, stored: StayRecords, options: FhirOptions) -> pl.DataFrame:
    """Return `encounters` with a row for each location entry, and its `start`, `end`, `site` and `is_icu_location`."""
    entries = encounters.drop_nulls("locations").with_columns(pl.col("locations").str.json_decode(LOCATION_ENTRIES))
    entries = entries.explode("locations").unnest("locations").with_columns(pl.col("start", "end").cast(TIMESTAMP_TYPE))
    entries = _convert_dates(entries, ["start", "end"], options)
    start, end = pl.col("start"), pl.col("end")
    # Of an admission's several locations without a period, none is known to have lasted for all of it.
    spans_encounter = (pl.len().over("record_id") == 1) | ~pl.col("is_admission")
    entries = entries.with_columns(
        start.fill_null(pl.when(spans_encounter).then("admit_time")), has_period=start.is_not_null()
    ).with_columns(end.fill_null(pl.when(start == start.max().over("record_id")).then("discharge_time")))
    unit_locations = _classify_locations(entries.select("key", "display").unique(), stored, options)
    entries = entries.join(unit_locations, on=["key", "display"], how="left", nulls_equal=True, maintain_order="left")
    is_ambulatory = pl.col("class_code").fill_null("").is_in(_AMBULATORY_CLASSES) & pl.col("source_id").is_null()
    return entries.with_columns(is_icu_location=pl.col("is_marked") | (pl.col("has_icu_name") & ~is_ambulatory))


def _classify_locations(unit_locations: pl.DataFrame, stored: StayRecords, options: FhirOptions) -> pl.DataFrame:
    """Add `site`, `is_marked` (by type or option) and `has_icu_name`. A bed belongs to the ICU that holds it."""
    locations, aliases = _get_rows(stored, "location"), get_aliases(stored, "Location")
    listed_names = [name.casefold() for name in options.icu_locations]
    ids, displays = unit_locations["key"], unit_locations["display"]
    unit_locations = unit_locations.with_columns(site=pl.lit(None, TEXT), is_marked=False, has_icu_name=False)
    for depth in range(_MAX_DEPTH):
        ids = apply_aliases(ids, aliases)
        names = _look_up(ids, locations, "name")
        names = names.fill_null(ids) if depth else names.fill_null(displays).fill_null(ids)
        is_listed = names.str.to_lowercase().is_in(listed_names) | ids.str.to_lowercase().is_in(listed_names)
        is_marked = (_look_up(ids, locations, "is_icu") | is_listed).fill_null(False)
        has_icu_name = (names.str.contains(_ICU_NAME) & ~names.str.contains(_OTHER_NAME)).fill_null(False)
        is_site = pl.lit(is_marked) | (pl.lit(has_icu_name) & ~pl.col("is_marked")) | (depth == 0)
        unit_locations = unit_locations.with_columns(
            site=pl.when(is_site).then(names).otherwise("site"),
            is_marked=pl.col("is_marked") | is_marked,
            has_icu_name=pl.col("has_icu_name") | has_icu_name,
        )
        if not (ids := _look_up(ids, locations, "parent_id")).count():
            break
    return unit_locations
