"""Reads OMOP's persons, deaths, visits and care sites as the records from which stays are built."""

from datetime import date
from functools import partial

import polars as pl

from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.stay_dates import get_lower_bound, is_date
from icuflow.cleaning.time_zones import get_zone_flags
from icuflow.cleaning.timestamps import convert_to_local, parse_times
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.omop.options import OmopOptions
from icuflow.sources.omop.times import (
    convert_to_day_ends,
    has_only_placeholders,
    is_midnight,
    read_dates,
    select_with_times,
)
from icuflow.sources.standard.records import StayRecords

_SEXES = {8507: "M", 8532: "F"}
_STILL_PATIENT = 32220
_INPATIENT_VISITS = (9201, 262, 8717)
_EMERGENCY_VISIT = 9203
_OUTPATIENT_VISITS = (9202, 38004207, 581477, 581476, 581458, 32036, 5083, 722455, 8756, 8940)
_DEATH_DESTINATIONS = (4216643, 4162299)
_DEATH_TEXT = r"(?i)^(died|dead|death|deceased|expired|overleden)\b"
_HOME_DESTINATIONS = (8536, 581476)
_OTHER_HOSPITALS = (8717, 38004279)
_INPATIENT_DESTINATIONS = (9201, 32037, 581379)
"""Another hospital after an admission, but usually a ward of the same one after an ICU visit."""
_FACILITY_DESTINATIONS = (8546, 8676, 8863, 8920, 8971, 38004277, 38004285, 40482021)


def get_concept_id(name: str) -> pl.Expr:
    """Return the column `name` as integers, with 0, which is OMOP's "no matching concept", for an empty cell."""
    return pl.col(name).map_batches(_parse_concept_ids, pl.Int64, is_elementwise=True)


def _parse_concept_ids(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars() if cells.dtype == pl.String else cells
    return cells.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).fill_null(0)


def read_records(
    reader: TableReader, options: OmopOptions, previous: StayRecords | None
) -> dict[str, pl.DataFrame | None]:
    """Return the input of `merge_records`. With `previous`, the lake's records, every table is optional.

    Raises:
        IcuflowError: If a required table or column is absent, or a cell cannot be parsed.
    """
    find_required_table = reader.find_table if previous else reader.get_table
    persons, visits = find_required_table("person"), find_required_table("visit_occurrence")
    care_sites, details, deaths = map(reader.find_table, ("care_site", "visit_detail", "death"))

    def list_stored_ids(kind: str, column: str, condition: str | bool = True) -> list[str]:
        rows = previous.get_rows(kind) if previous else pl.DataFrame()
        return rows.filter(condition)[column].drop_nulls().to_list() if len(rows) else []

    site_rows = _read_care_sites(reader, care_sites, options) if care_sites else None
    icu_site_ids = [*options.icu_care_sites, *list_stored_ids("place", "record_id", "is_icu")]
    icu_site_ids += [] if site_rows is None else site_rows.filter("is_icu")["record_id"].to_list()
    admissions = units = None
    if details:
        units = _read_units(reader, details, options, icu_site_ids, list_stored_ids("unit", "record_id"))
    if visits:
        kept_ids = [*list_stored_ids("unit", "admission_id"), *list_stored_ids("admission", "record_id")]
        kept_ids += [] if units is None else units["admission_id"].drop_nulls().to_list()
        admissions, units = _open_current_visits(_read_admissions(reader, visits, options, kept_ids), units, options)
    return {
        "patient": _read_patients(reader, persons, options) if persons else None,
        "death": _read_deaths(reader, deaths, options) if deaths else None,
        "place": site_rows,
        "admission": admissions,
        "unit": units,
    }


def _read_patients(reader: TableReader, table: SourceTable, options: OmopOptions) -> pl.DataFrame:
    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        year, month, day = (get_concept_id(name).replace(0, None) for name in ("year", "month", "day"))
        return rows.select(
            read_ids(rows, "record_id"),
            sex=get_concept_id("gender").replace_strict(_SEXES, default=pl.col("sex").cast(pl.String)),
            birth_year=year,
            birth_date=pl.coalesce(
                pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False),
                pl.lit(parse_times(rows, "birth_time", options).values.dt.date()),
            ),
            race=pl.col("race").cast(pl.String),
        )

    columns = {"record_id": "person_id", "gender": "gender_concept_id", "year": "year_of_birth"}
    optional = {"month": "month_of_birth", "day": "day_of_birth", "birth_time": "birth_datetime"}
    optional |= {"sex": "gender_source_value", "race": "race_source_value"}
    return reader.collect_selection(table.select_columns(columns, optional), parse_batch)


def _read_deaths(reader: TableReader, table: SourceTable, options: OmopOptions) -> pl.DataFrame:
    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(
            read_ids(rows, "record_id"), *_parse_time(rows, "death_time", options, midnight_is_date=True)
        )

    selection = select_with_times(table, {"record_id": "person_id"}, {}, death_time="death")
    rows = reader.collect_selection(selection, parse_batch)
    rows = rows.sort("death_time", nulls_last=True).unique("record_id", keep="first")
    # The specification lets a site put a death of unknown day on the last day of its month or year.
    day_start = convert_to_local(get_lower_bound(pl.col("death_time"), options.time_zone), options.time_zone)
    is_month_end = is_date(pl.col("death_time")) & (day_start == day_start.dt.month_end())
    period_start = pl.when(day_start.dt.month() == 12).then(day_start.dt.truncate("1y"))
    return rows.with_columns(
        earliest_death_time=pl.when(is_month_end).then(pl.coalesce(period_start, day_start.dt.month_start()))
    )


def _read_care_sites(reader: TableReader, table: SourceTable, options: OmopOptions) -> pl.DataFrame:
    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(read_ids(rows, "record_id"), pl.col("site").cast(pl.String))
        is_listed = pl.col("site").str.to_lowercase().is_in([name.lower() for name in options.icu_care_sites])
        is_icu = is_listed.fill_null(False) | get_concept_id("kind").is_in(options.icu_concepts)
        return rows.select("record_id", "site", is_icu=is_icu)

    optional = {"site": "care_site_name", "kind": "place_of_service_concept_id"}
    return reader.collect_selection(table.select_columns({"record_id": "care_site_id"}, optional), parse_batch)


def _read_units(
    reader: TableReader, table: SourceTable, options: OmopOptions, icu_site_ids: list[str], stored_ids: list[str]
) -> pl.DataFrame:
    """Return the ICU rows of visit_detail, and a tombstone for each of `stored_ids` that no longer is one."""
    columns = {"record_id": "visit_detail_id", "patient_id": "person_id", "admission_id": "visit_occurrence_id"}
    columns["kind"] = "visit_detail_concept_id"
    optional = {"place_id": "care_site_id", "type": "visit_detail_type_concept_id"}
    times = {"admit_time": "visit_detail_start", "discharge_time": "visit_detail_end"}
    is_icu = get_concept_id("kind").is_in(options.icu_concepts) | pl.col("place_id").is_in(icu_site_ids)

    def parse_batch(rows: pl.DataFrame) -> pl.DataFrame:
        rows = _parse_visit_batch(rows, list(times), options).with_columns(is_icu=is_icu.fill_null(False))
        rows = rows.filter(pl.col("is_icu") | pl.col("record_id").is_in(stored_ids))
        is_open = get_concept_id("type") == _STILL_PATIENT
        rows = rows.with_columns(pl.when(~is_open).then("discharge_time"), is_deleted=~pl.col("is_icu"))
        return rows.drop("kind", "type")

    return reader.collect_selection(select_with_times(table, columns, optional, **times), parse_batch)


def _read_admissions(
    reader: TableReader, table: SourceTable, options: OmopOptions, kept_ids: list[str]
) -> pl.DataFrame:
    """Return the visits, with `is_open`. An outpatient visit is left out, unless it is among `kept_ids`."""
    # Version 5.4 renamed these columns.
    destination = (
        "discharged_to"
        if any(map(table.has_column, ("discharged_to_concept_id", "discharged_to_source_value")))
        else "discharge_to"
    )
    origin = "admitted_from" if table.has_column("admitted_from_source_value") else "admitting"
    columns = {"record_id": "visit_occurrence_id", "patient_id": "person_id", "kind": "visit_concept_id"}
    optional = {"place_id": "care_site_id", "type": "visit_type_concept_id", "destination": f"{destination}_concept_id"}
    optional |= {"discharge_location": f"{destination}_source_value", "admission_location": f"{origin}_source_value"}
    selection = select_with_times(
        table, columns, optional, hospital_admit_time="visit_start", hospital_discharge_time="visit_end"
    )
    parse_batch = partial(
        _parse_admissions, options, pl.Series(kept_ids, dtype=pl.String), _read_extract_dates(reader, options)
    )
    return reader.collect_selection(selection, parse_batch)


def _parse_admissions(
    options: OmopOptions, kept_ids: pl.Series, extract_dates: list[date], rows: pl.DataFrame
) -> pl.DataFrame:
    rows = _parse_visit_batch(rows, ["hospital_admit_time", "hospital_discharge_time"], options)
    kind, destination = get_concept_id("kind"), get_concept_id("destination")
    rows = rows.filter(~kind.is_in(_OUTPATIENT_VISITS) | pl.col("record_id").is_in(kept_ids.implode()))
    rows = rows.cast({"admission_location": pl.String, "discharge_location": pl.String})
    is_icu = kind.is_in(options.icu_concepts)
    transferred = destination.is_in(_OTHER_HOSPITALS) | (destination.is_in(_INPATIENT_DESTINATIONS) & ~is_icu)
    has_died = destination.is_in(_DEATH_DESTINATIONS) | pl.col("discharge_location").str.contains(_DEATH_TEXT)
    # An unlisted destination may be the site's own concept for death, so the table of deaths decides.
    has_left_alive = transferred | destination.is_in([*_HOME_DESTINATIONS, *_FACILITY_DESTINATIONS])
    start_date, end_date = (
        convert_to_local(pl.col(name), options.time_zone).dt.date()
        for name in ("hospital_admit_time", "hospital_discharge_time")
    )
    ends_at_extract = end_date.is_in(pl.Series(extract_dates, dtype=pl.Date).implode()) & (destination == 0)
    is_open = (get_concept_id("type") == _STILL_PATIENT) | (ends_at_extract & pl.col("discharge_location").is_null())
    is_overnight = (end_date > start_date).fill_null(True) & ~kind.is_in([_EMERGENCY_VISIT, *_OUTPATIENT_VISITS])
    return rows.with_columns(
        died=pl.when(has_died).then(True).when(has_left_alive).then(False),
        transferred=transferred,
        is_icu_stay=is_icu,
        is_inpatient=kind.is_in(_INPATIENT_VISITS) | is_overnight,
        is_open=is_open.fill_null(False),
    ).drop("kind", "type", "destination")


def _read_extract_dates(reader: TableReader, options: OmopOptions) -> list[date]:
    """Return the dates that the specification puts as the end of a visit that has not ended."""
    dates = pl.DataFrame({"date": [options.extract_time]}, {"date": pl.String})
    if table := reader.find_table("cdm_source"):
        selection = table.select_columns(table.header[:1], {"date": "source_release_date"})
        dates = dates.vstack(reader.collect_selection(selection).select(pl.col("date").cast(pl.String)))
    return dates["date"].str.head(10).str.to_date("%Y-%m-%d", strict=False).drop_nulls().to_list()


def _open_current_visits(
    admissions: pl.DataFrame, units: pl.DataFrame | None, options: OmopOptions
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Clear the placeholder end of each admission that `is_open`, and of the unit row that lasts until then."""
    if units is not None:
        end_time = get_lower_bound(pl.col("hospital_discharge_time"), options.time_zone)
        ends = admissions.filter("is_open").group_by(admission_id="record_id").agg(placeholder=end_time.min())
        is_open = (pl.col("discharge_time") >= pl.col("placeholder")).fill_null(False)
        units = units.join(ends, on="admission_id", how="left")
        units = units.with_columns(pl.when(~is_open).then("discharge_time")).drop("placeholder")
    return admissions.with_columns(pl.when(~pl.col("is_open")).then("hospital_discharge_time")).drop("is_open"), units


def _parse_visit_batch(rows: pl.DataFrame, time_names: list[str], options: OmopOptions) -> pl.DataFrame:
    """Parse the ids of `rows`, and their start and end in `time_names`."""
    midnights = pl.concat([is_midnight(parse_times(rows, name, options)) for name in time_names])
    has_no_times = has_only_placeholders(midnights)
    ids = [read_ids(rows, name) for name in rows.columns if name.endswith("_id")]
    # Hospitals often record only the date of a discharge.
    times = [
        column
        for name in time_names
        for column in _parse_time(rows, name, options, has_no_times or name == "hospital_discharge_time")
    ]
    return rows.with_columns(*ids, *times).drop(f"{name}_date" for name in time_names)


def _parse_time(rows: pl.DataFrame, name: str, options: OmopOptions, midnight_is_date: bool) -> list[pl.Series]:
    """Return the datetime `name`, or else the end of its date, and the zone flags of the datetimes."""
    parsed = parse_times(rows, name, options)
    is_unknown = parsed.values.is_null() | parsed.date_only | (is_midnight(parsed) & midnight_is_date)
    day_ends = convert_to_day_ends(read_dates(rows, name, parsed, options), options.time_zone)
    times = day_ends.zip_with(is_unknown, parsed.to_upper_bounds()).alias(name)
    return [times, get_zone_flags(parsed).set(is_unknown, None)]
