"""Generated records as Parquet tables of the OMOP Common Data Model 5.4."""

import polars as pl

from icuflow.concepts.dictionary import load_dictionary
from icuflow.sources.standard.codes import find_standard_unit, list_standard_codes
from icuflow.synthetic.clean_records import build_clean_admissions, build_clean_events, convert_to_times
from icuflow.synthetic.population import CARE_UNITS

_EHR, _ADMINISTRATION, _PRESCRIPTION, _LABORATORY = 32817, 32818, 32838, 32856
_INPATIENT_VISIT, _INTENSIVE_CARE, _INTRAVENOUS = 9201, 32037, 4171047
_DIED, _OTHER_HOSPITAL, _HOME = 4216643, 8717, 8536
_OXYGEN_DEVICE, _OXYGEN_DEVICE_ITEM, _BLOOD_CULTURE = 4036936, 226732, 3023368
_PROCEDURES = {"ventilation": 4230167, "dialysis": 37018292}
_DRUGS = {
    "norepinephrine": 1321341,
    "epinephrine": 1343916,
    "dopamine": 1337860,
    "dobutamine": 1337720,
    "phenylephrine": 1135766,
    "vasopressin": 1507835,
    "milrinone": 1368671,
}
_IDS_PER_STAY = 1_000_000


def convert_tables(tables: dict[str, pl.DataFrame], first_stay_index: int) -> dict[str, pl.DataFrame]:
    """Return the rows of each OMOP table. See `formats.Converter`."""
    admissions, events = build_clean_admissions(tables), build_clean_events(tables)
    site_ids = {name: index for index, name in enumerate(pl.DataFrame(CARE_UNITS)["careunit"], start=1)}
    care_sites = pl.DataFrame({"care_site_id": list(site_ids.values()), "care_site_name": list(site_ids)})
    row_id = 1 + _IDS_PER_STAY * first_stay_index + pl.int_range(pl.len())
    event_tables = {
        "measurement": _build_measurements(events, tables["hosp/microbiologyevents"]),
        "observation": _build_observations(tables["icu/chartevents"]),
        "procedure_occurrence": _build_procedures(events),
        "drug_exposure": _build_drugs(events, tables["hosp/prescriptions"]),
    }
    frames = {
        "person": _build_persons(admissions),
        "death": _build_deaths(admissions),
        "care_site": care_sites.clear() if first_stay_index else care_sites,
        "visit_occurrence": _build_visits(admissions),
        "visit_detail": _build_visit_details(tables["icu/icustays"], site_ids),
        **{name: rows.select(row_id.alias(f"{name}_id"), pl.all()) for name, rows in event_tables.items()},
    }
    return {f"{name}.parquet": rows for name, rows in frames.items()}


def _split_time(prefix: str, time: pl.Expr) -> list[pl.Expr]:
    return [time.dt.date().alias(f"{prefix}_date"), time.alias(f"{prefix}_datetime")]


def _build_persons(admissions: pl.DataFrame) -> pl.DataFrame:
    return admissions.unique("subject_id", keep="first", maintain_order=True).select(
        person_id="subject_id",
        gender_concept_id=pl.when(sex="M").then(8507).otherwise(8532),
        year_of_birth=pl.col("admittime").dt.year() - pl.col("age"),
        race_concept_id=0,
        ethnicity_concept_id=0,
    )


def _build_deaths(admissions: pl.DataFrame) -> pl.DataFrame:
    rows = admissions.unique("subject_id", keep="last", maintain_order=True).drop_nulls("date_of_death")
    return rows.select(
        person_id="subject_id",
        death_date=pl.coalesce(pl.col("death_time").dt.date(), "date_of_death"),
        death_datetime="death_time",
        death_type_concept_id=_EHR,
    )


def _build_visits(admissions: pl.DataFrame) -> pl.DataFrame:
    return admissions.select(
        *_split_time("visit_start", pl.col("admittime")),
        *_split_time("visit_end", pl.col("dischtime")),
        visit_occurrence_id="hadm_id",
        person_id="subject_id",
        visit_concept_id=_INPATIENT_VISIT,
        visit_type_concept_id=_EHR,
        admitted_from_source_value="admission_location",
        discharged_to_concept_id=pl.when("died").then(_DIED).when("transferred").then(_OTHER_HOSPITAL).otherwise(_HOME),
        discharged_to_source_value=pl.when(pl.col("died") | (pl.col("discharge_location") != "DIED")).then(
            "discharge_location"
        ),
    )


def _build_visit_details(stays: pl.DataFrame, site_ids: dict[str, int]) -> pl.DataFrame:
    return stays.select(
        *_split_time("visit_detail_start", convert_to_times("intime")),
        *_split_time("visit_detail_end", convert_to_times("outtime")),
        visit_detail_id="stay_id",
        person_id="subject_id",
        visit_occurrence_id="hadm_id",
        visit_detail_concept_id=_INTENSIVE_CARE,
        visit_detail_type_concept_id=_EHR,
        care_site_id=pl.col("first_careunit").replace_strict(site_ids, return_dtype=pl.Int64),
    )


def _build_measurements(events: pl.DataFrame, cultures: pl.DataFrame) -> pl.DataFrame:
    dictionary = load_dictionary()
    codes = pl.DataFrame(
        {"concept": name, "code": entry.omop, "unit": unit and unit.omop, "spelling": dictionary[name].unit or None}
        for name, (entry, *_) in list_standard_codes().items()
        if entry.omop and not entry.flag
        for unit in [find_standard_unit(dictionary[name].unit)]
    )
    rows = events.join(codes, on="concept", maintain_order="left")
    # A culture that has only a date keeps it, with an empty datetime.
    cultures = cultures.select(
        patient_id="subject_id",
        admission_id="hadm_id",
        time=convert_to_times("charttime"),
        date=pl.col("chartdate").cast(pl.String).str.head(10).str.to_date(),
        code=_BLOOD_CULTURE,
    )
    return pl.concat([rows, cultures], how="diagonal_relaxed").select(
        person_id="patient_id",
        measurement_concept_id="code",
        measurement_date=pl.coalesce(pl.col("time").dt.date(), "date"),
        measurement_datetime="time",
        measurement_type_concept_id=pl.when(table="labevents").then(_LABORATORY).otherwise(_EHR),
        value_as_number="value",
        unit_concept_id="unit",
        unit_source_value="spelling",
        visit_occurrence_id="admission_id",
    )


def _build_observations(charts: pl.DataFrame) -> pl.DataFrame:
    return charts.filter(itemid=_OXYGEN_DEVICE_ITEM).select(
        *_split_time("observation", convert_to_times("charttime")),
        person_id="subject_id",
        observation_concept_id=_OXYGEN_DEVICE,
        observation_type_concept_id=_EHR,
        value_as_string=pl.col("value").cast(pl.String),
        visit_occurrence_id="hadm_id",
    )


def _build_procedures(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(table="procedureevents").select(
        *_split_time("procedure", pl.col("time")),
        *_split_time("procedure_end", pl.col("end")),
        person_id="patient_id",
        procedure_concept_id=pl.col("concept").replace_strict(_PROCEDURES, return_dtype=pl.Int64),
        procedure_type_concept_id=_EHR,
        visit_occurrence_id="admission_id",
    )


def _build_drugs(events: pl.DataFrame, prescriptions: pl.DataFrame) -> pl.DataFrame:
    units = {name: load_dictionary()[name].unit for name in _DRUGS}
    infusions = events.filter(table="inputevents").with_columns(
        code=pl.col("concept").replace_strict(_DRUGS, return_dtype=pl.Int64),
        type=_ADMINISTRATION,
        sig=pl.format("{} {}", "value", pl.col("concept").replace_strict(units, return_dtype=pl.String)),
        route_id=_INTRAVENOUS,
    )
    orders = prescriptions.select(
        "route",
        patient_id="subject_id",
        admission_id="hadm_id",
        time=convert_to_times("starttime"),
        end=convert_to_times("stoptime"),
        concept="drug",
        code=0,
        type=_PRESCRIPTION,
    )
    return pl.concat([infusions, orders], how="diagonal_relaxed").select(
        *_split_time("drug_exposure_start", pl.col("time")),
        *_split_time("drug_exposure_end", pl.col("end")),
        person_id="patient_id",
        drug_concept_id="code",
        drug_type_concept_id="type",
        sig="sig",
        route_concept_id="route_id",
        route_source_value="route",
        drug_source_value="concept",
        visit_occurrence_id="admission_id",
    )
