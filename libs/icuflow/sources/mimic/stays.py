"""Reads the stays of MIMIC-III and MIMIC-IV, whose tables differ mainly in a few column names."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Literal

import polars as pl

from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_attributes import classify_mimic_admission_type, flag_diagnoses_by_code
from icuflow.cleaning.stay_columns import join_stay_table, parse_stay_columns
from icuflow.cleaning.time_zones import pop_zone_flags
from icuflow.cleaning.timestamps import get_day_end, parse_instants, read_midnights_as_dates
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import SourceExtract
from icuflow.sources.table_specs import read_code_labels
from icuflow.timelines.facts import NO_ICU_DEATHS, SourceFacts

_HOSPITAL_NAME = "BIDMC"
_HINDSIGHT_COLUMNS = ("last_careunit", "discharge_location", "icu_transfer_time")


class MimicOptions(SourceOptions):
    stays: Literal["icu", "hospital"] = "icu"
    """With `hospital`, a stay is a hospital admission, and `icu_transfer_time` is its first ICU admission time."""


@dataclass(frozen=True)
class MimicRelease:
    name: str
    stay_id_column: str
    transfer_locations: tuple[str, ...]
    """The values of discharge_location that mean another acute hospital."""
    icd_code_column: str
    icd_version: int | None
    """The version of every code, or None if a column states it."""
    death_follow_up: timedelta
    """For how long after a hospital discharge `patients.dod` has every death."""

    def get_stay_column(self, options: MimicOptions) -> str:
        """Return the column of the ICU event tables that identifies a stay of the kind `options.stays`."""
        return "hadm_id" if options.stays == "hospital" else self.stay_id_column


def read_mimic_stays(reader: TableReader, options: MimicOptions, release: MimicRelease) -> SourceExtract:
    """Return the stays of `release` that `reader` finds, as an extract without age, sex or event tables.

    Raises:
        IcuflowError: If `icustays`, `admissions` or a required column is absent, or a cell cannot be parsed.
    """
    icu_stays, admissions = _read_icu_stays(reader, options, release), _read_admissions(reader, options, release)
    _, zoned_times = pop_zone_flags(pl.concat([icu_stays, admissions], how="diagonal"), options)
    if options.stays == "hospital":
        stays = _build_hospital_stays(admissions, icu_stays)
    else:
        stays = join_stay_table(icu_stays, admissions.drop("patient_id"), "admission_id", "admissions")
    stays, _ = pop_zone_flags(stays, options)
    if reader.get_table("patients").has_column("dod"):
        stays = _add_dates_of_death(stays, reader, options).with_columns(_death_follow_up=release.death_follow_up)
    missing = {}
    flags = _read_diagnosis_flags(reader, release, stays["admission_id"])
    groups = flags.drop("admission_id").columns
    if reader.find_table("diagnoses_icd"):
        stays = join_stay_table(stays, flags, "admission_id", "diagnoses_icd")
        stays = stays.with_columns(pl.col(groups).fill_null(False))
    else:
        missing["diagnoses_icd"] = groups
    if reader.find_table("services"):
        stays = _add_admission_types(stays, reader, options)
    else:
        missing["services"] = ["admission_type"]
    hindsight = tuple(name for name in (*_HINDSIGHT_COLUMNS, *groups) if name in stays.columns)
    no_icu_deaths = NO_ICU_DEATHS if options.stays == "hospital" else None
    facts = SourceFacts(name=release.name, zoned_times=zoned_times, hindsight=hindsight, no_icu_deaths=no_icu_deaths)
    labels = read_code_labels(reader, ["d_items", "d_labitems"], "itemid", "label")
    return SourceExtract(facts, stays, missing=missing, code_labels=labels)


def _read_icu_stays(reader: TableReader, options: SourceOptions, release: MimicRelease) -> pl.DataFrame:
    columns = {"stay_id": release.stay_id_column, "patient_id": "subject_id", "admission_id": "hadm_id"}
    columns |= {"site": "first_careunit", "first_careunit": "first_careunit"}
    columns |= {"admit_time": "intime", "discharge_time": "outtime"}
    return reader.read_table("icustays", columns, ["last_careunit"], partial(parse_stay_columns, options=options))


def _read_admissions(reader: TableReader, options: SourceOptions, release: MimicRelease) -> pl.DataFrame:
    end_columns = {"hospital_discharge_time": "dischtime", "death_time": "deathtime"}
    columns = {"admission_id": "hadm_id", "patient_id": "subject_id", "hospital_admit_time": "admittime"}
    columns |= end_columns | {"died": "hospital_expire_flag"}
    attributes = ("admission_location", "discharge_location", "insurance", "language")
    race_column = "race" if reader.get_table("admissions").has_column("race") else "ethnicity"
    optional = {"admission_class": "admission_type", "race": race_column} | {name: name for name in attributes}
    rows = reader.read_table("admissions", columns, optional, partial(parse_stay_columns, options=options))
    # MIMIC writes 00:00:00 where the hospital recorded only the date.
    rows = rows.with_columns(read_midnights_as_dates(rows[name], options.time_zone) for name in end_columns)
    return rows.with_columns(transferred=pl.col("discharge_location").is_in(release.transfer_locations))


def _add_dates_of_death(stays: pl.DataFrame, reader: TableReader, options: SourceOptions) -> pl.DataFrame:
    name = "post_discharge_death_time"

    def parse_dates(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(get_day_end(parse_instants(rows, name, options), options.time_zone).alias(name))

    deaths = reader.read_table("patients", {"patient_id": "subject_id", name: "dod"}, (), parse_dates)
    return join_stay_table(stays, deaths, "patient_id", "patients")


def _build_hospital_stays(admissions: pl.DataFrame, icu_stays: pl.DataFrame) -> pl.DataFrame:
    transfers = icu_stays.group_by("admission_id").agg(icu_transfer_time=pl.min("admit_time"))
    return admissions.join(transfers, on="admission_id", how="left").with_columns(
        stay_id="admission_id",
        site=pl.lit(_HOSPITAL_NAME),
        admit_time="hospital_admit_time",
        discharge_time="hospital_discharge_time",
    )


def _read_diagnosis_flags(reader: TableReader, release: MimicRelease, admission_ids: pl.Series) -> pl.DataFrame:
    columns = {"admission_id": "hadm_id", "icd_code": release.icd_code_column}
    if release.icd_version is None:
        columns["icd_version"] = "icd_version"
    if reader.find_table("diagnoses_icd"):
        codes = reader.read_table("diagnoses_icd", columns, (), partial(_filter_admissions, admission_ids))
    else:
        codes = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    version = pl.col("icd_version") if release.icd_version is None else pl.lit(release.icd_version)
    return flag_diagnoses_by_code(codes.with_columns(icd_version=version.cast(pl.Int64, strict=False)), "admission_id")


def _filter_admissions(ids: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(read_ids(rows, "admission_id")).filter(pl.col("admission_id").is_in(ids.implode()))


def _add_admission_types(stays: pl.DataFrame, reader: TableReader, options: SourceOptions) -> pl.DataFrame:
    columns = {"admission_id": "hadm_id", "time": "transfertime", "service": "curr_service"}
    services = reader.read_table(
        "services", columns, (), lambda rows: rows.with_columns(parse_instants(rows, "time", options))
    )
    first_services = services.sort("time", "service", nulls_last=True).unique("admission_id", keep="first")
    stays = join_stay_table(stays, first_services.drop("time"), "admission_id", "services")
    admission_type = classify_mimic_admission_type(pl.col("admission_class"), pl.col("service"))
    return stays.with_columns(admission_type=admission_type).drop("service")
