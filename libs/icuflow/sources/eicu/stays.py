"""Reads the stays of eICU, with their outcomes, diagnosis groups and admission type."""

import polars as pl

from icuflow.cleaning.cells import as_text
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.stay_attributes import (
    classify_admission_source,
    classify_admission_type,
    flag_diagnoses_by_code,
    flag_diagnoses_by_text,
    load_stay_attributes,
)
from icuflow.cleaning.stay_columns import ID_COLUMNS, join_stay_table
from icuflow.cleaning.timestamps import UNDATED_ADMISSION, parse_offsets
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import SourceExtract
from icuflow.timelines.facts import SourceFacts

STAY_ID_COLUMN = {"stay_id": "patientunitstayid"}

_OFFSET_COLUMNS = ("hospitaladmitoffset", "unitdischargeoffset", "hospitaldischargeoffset")
_REQUIRED_COLUMNS = STAY_ID_COLUMN | {name: name for name in _OFFSET_COLUMNS} | {
    "patient_id": "uniquepid",
    "admission_id": "patienthealthsystemstayid",
    "site": "hospitalid",
    "age": "age",
    "sex": "gender",
    "unit_status": "unitdischargestatus",
    "hospital_status": "hospitaldischargestatus",
}  # fmt: skip
_ATTRIBUTE_COLUMNS = {
    "hospital": "hospitalid",
    "ward": "wardid",
    "unit_type": "unittype",
    "unit_stay_type": "unitstaytype",
    "race": "ethnicity",
    "admission_location": "unitadmitsource",
    "admission_diagnosis": "apacheadmissiondx",
    "discharge_location": "hospitaldischargelocation",
}
_DIED_BY_STATUS = {"Expired": True, "Alive": False}
_ICD_9_PATTERN = r"^(\d|V|E\d{3})"
"""Codes are dotted, so ICD-9's E980.2 differs from ICD-10's E11.9."""


def read_eicu_stays(reader: TableReader) -> SourceExtract:
    """Return the stays that `reader` finds, as an extract without event tables.

    Raises:
        IcuflowError: If the table `patient` or a required column is absent, or a cell cannot be parsed.
    """
    optional = _ATTRIBUTE_COLUMNS | {"year": "hospitaldischargeyear"}
    stays = reader.read_table("patient", _REQUIRED_COLUMNS, optional, _parse_stays)
    groups = tuple(load_stay_attributes().diagnosis_groups)
    stays = join_stay_table(stays, _read_diagnosis_flags(reader, stays), "stay_id", "diagnosis")
    stays = stays.with_columns(pl.col(groups).fill_null(False))
    if reader.find_table("apachePredVar"):
        stays = join_stay_table(stays, _read_admission_types(reader), "stay_id", "apachePredVar")
    attributes_by_table = {"diagnosis": groups, "pastHistory": groups, "apachePredVar": ("admission_type",)}
    missing = {name: attributes for name, attributes in attributes_by_table.items() if not reader.find_table(name)}
    # The admission diagnosis is assigned with knowledge of the whole first day.
    facts = SourceFacts(name="eicu", hindsight=("discharge_location", "admission_diagnosis", *groups))
    return SourceExtract(facts, stays, missing=missing)


def _parse_stays(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert `rows` to stays. Every hospital admission starts at `UNDATED_ADMISSION`, so its stays share a clock."""
    rows = rows.with_columns(
        *(parse_offsets(rows, name, "minutes") for name in _OFFSET_COLUMNS),
        *(read_ids(rows, name) for name in ID_COLUMNS),
        *(as_text(rows[name]) for name in _ATTRIBUTE_COLUMNS),
    )
    admit_time = UNDATED_ADMISSION - pl.col("hospitaladmitoffset")
    return rows.with_columns(
        classify_admission_source(pl.col("admission_location")),
        hospital_admit_time=UNDATED_ADMISSION,
        admit_time=admit_time,
        discharge_time=admit_time + pl.col("unitdischargeoffset"),
        hospital_discharge_time=admit_time + pl.col("hospitaldischargeoffset"),
        died=_parse_death_flag("hospital_status"),
        died_in_unit=_parse_death_flag("unit_status"),
        transferred=pl.col("discharge_location") == "Other Hospital",
        _admission_year=pl.col("year").cast(pl.Float64, strict=False),
    ).drop(*_OFFSET_COLUMNS, "year", "unit_status", "hospital_status")


def _parse_death_flag(column: str) -> pl.Expr:
    """Parse the discharge status in `column`. An empty status is null, not survival."""
    return pl.col(column).cast(pl.String).replace_strict(_DIED_BY_STATUS, default=None, return_dtype=pl.Boolean)


def _read_diagnosis_flags(reader: TableReader, stays: pl.DataFrame) -> pl.DataFrame:
    flags = [flag_diagnoses_by_text(stays.select("stay_id", wording="admission_diagnosis"), "stay_id")]
    if reader.find_table("pastHistory"):
        flags += [reader.read_table("pastHistory", STAY_ID_COLUMN | {"wording": "pasthistorypath"}, (), _flag_history)]
    if reader.find_table("diagnosis"):
        flags += [reader.read_table("diagnosis", STAY_ID_COLUMN | {"icd_code": "icd9code"}, (), _flag_icd_codes)]
    return pl.concat(flags).group_by("stay_id").agg(pl.all().any())


def _flag_history(rows: pl.DataFrame) -> pl.DataFrame:
    return flag_diagnoses_by_text(rows.with_columns(read_ids(rows, "stay_id")), "stay_id")


def _flag_icd_codes(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each stay's diagnosis groups. One `icd_code` cell of `rows` lists both ICD-9 and ICD-10 codes."""
    code_lists = pl.col("icd_code").cast(pl.String).str.extract_all(r"[^,\s]+")
    codes = rows.select(read_ids(rows, "stay_id"), code_lists).explode("icd_code")
    version = pl.when(pl.col("icd_code").str.contains(_ICD_9_PATTERN)).then(9).otherwise(10)
    return flag_diagnoses_by_code(codes.with_columns(icd_version=version), "stay_id")


def _read_admission_types(reader: TableReader) -> pl.DataFrame:
    # `electivesurgery` is non-null only for patients who were admitted from surgery.
    elective = pl.col("electivesurgery").cast(pl.Float64, strict=False)
    rows = reader.read_table("apachePredVar", STAY_ID_COLUMN | {"electivesurgery": "electivesurgery"})
    return rows.select("stay_id", classify_admission_type((elective >= 0).fill_null(False), elective == 1))
