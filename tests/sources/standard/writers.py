"""Writes one description of a hospital's records in each EMR standard. Times are hours from `START`, or dates."""

import json
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

import polars as pl

from icuflow.sources.clif.codes import load_clif_codes
from icuflow.sources.standard.codes import list_standard_codes

START = datetime(2024, 1, 1, 8, 30)


@dataclass(frozen=True)
class Patient:
    id: int = 1
    birth_year: int = 1950


@dataclass(frozen=True)
class Death:
    time: float | date
    patient: int = 1


@dataclass(frozen=True)
class Admission:
    start: float = -5
    end: float | None = 100
    id: int = 10
    patient: int = 1
    died: bool | None = None
    """None if the records state no destination."""


@dataclass(frozen=True)
class Unit:
    start: float = 0
    end: float | None = 48
    id: int = 100
    admission: int = 10
    patient: int = 1
    site: str = "MICU"
    is_icu: bool = True


@dataclass(frozen=True)
class Event:
    concept: str = "heart_rate"
    value: float = 80
    time: float | date = 1
    unit: str | None = None
    """A UCUM code, or None for the concept's own unit."""
    id: int | None = None
    admission: int = 10
    patient: int = 1


@dataclass(frozen=True)
class Records:
    """A table that is None is not written."""

    patients: list[Patient] | None = field(default_factory=lambda: [Patient()])
    deaths: list[Death] | None = field(default_factory=list)
    admissions: list[Admission] | None = field(default_factory=lambda: [Admission()])
    units: list[Unit] | None = field(default_factory=lambda: [Unit()])
    events: list[Event] | None = field(default_factory=lambda: [Event()])


def make_increment(**tables):
    return Records(**dict.fromkeys(("patients", "deaths", "admissions", "units", "events")) | tables)


def to_time(hours):
    """Return the datetime of `hours`. A date and None stay as they are."""
    return hours if hours is None or isinstance(hours, date) else START + timedelta(hours=hours)


def write_csv_tables(directory, tables):
    """Write each list of dicts in `tables` that is not None. Only a table of deaths may be empty."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        if rows is not None:
            cells = [{key: None if value is None else str(value) for key, value in row.items()} for row in rows]
            frame = pl.DataFrame(cells or {"person_id": [], "death_date": []}, infer_schema_length=None)
            frame.write_csv(directory / f"{name}.csv")
    return directory


def split_omop_time(prefix, hours):
    time = to_time(hours)
    has_time = isinstance(time, datetime)
    return {f"{prefix}_date": time.date() if has_time else time, f"{prefix}_datetime": time if has_time else None}


def build_omop_tables(records):
    def convert(items, function):
        return None if items is None else list(map(function, items))

    site_ids = {"MICU": 1, "SICU": 2, "Ward": 3}
    return {
        "person": convert(
            records.patients,
            lambda row: {"person_id": row.id, "gender_concept_id": 8532, "year_of_birth": row.birth_year},
        ),
        "care_site": records.patients
        and [{"care_site_id": id, "care_site_name": name} for name, id in site_ids.items()],
        "death": convert(records.deaths, lambda row: {"person_id": row.patient} | split_omop_time("death", row.time)),
        "visit_occurrence": convert(
            records.admissions,
            lambda row: {
                "visit_occurrence_id": row.id,
                "person_id": row.patient,
                "visit_concept_id": 9201,
                "discharged_to_concept_id": {True: 4216643, False: 8536, None: 0}[row.died],
                **split_omop_time("visit_start", row.start),
                **split_omop_time("visit_end", row.end),
            },
        ),
        "visit_detail": convert(
            records.units,
            lambda row: {
                "visit_detail_id": row.id,
                "person_id": row.patient,
                "visit_occurrence_id": row.admission,
                "visit_detail_concept_id": 32037 if row.is_icu else 9201,
                "care_site_id": site_ids[row.site],
                **split_omop_time("visit_detail_start", row.start),
                **split_omop_time("visit_detail_end", row.end),
            },
        ),
        "measurement": convert(
            records.events,
            lambda row: {
                "measurement_id": row.id,
                "person_id": row.patient,
                "measurement_concept_id": list_standard_codes()[row.concept][0].omop,
                "value_as_number": row.value,
                "unit_source_value": row.unit,
                **split_omop_time("measurement", row.time),
            },
        ),
    }


def write_omop(directory, records):
    return write_csv_tables(directory, build_omop_tables(records))


def build_clif_event(row):
    """Return the name of the table that holds the `Event`, and its cells."""
    name, code, rule = next(
        (name, code, rules[0])
        for name, codes in load_clif_codes().items()
        for code, rules in codes.codes.items()
        if rules[0].concept == row.concept
    )
    time, unit = to_time(row.time), row.unit or rule.unit
    cells = {
        "vitals": {"vital_category": code, "vital_value": row.value, "measured_dttm": time, "recorded_dttm": time},
        "labs": {"lab_category": code, "lab_value": row.value, "reference_unit": unit, "lab_collect_dttm": time},
        "output": {"output_category": code, "output_value": row.value, "recorded_dttm": time},
        "respiratory_support": {"device_category": None, code: row.value, "recorded_dttm": time},
    }
    return name, {"hospitalization_id": row.admission} | cells[name]


def write_clif(directory, records):
    deaths = {row.patient: to_time(row.time) for row in records.deaths or []}
    tables = {
        "patient": [
            {
                "patient_id": row.id,
                "sex_category": "Female",
                "birth_date": date(row.birth_year, 1, 1),
                "death_dttm": deaths.get(row.id),
            }
            for row in records.patients or map(Patient, deaths)
        ],
        "hospitalization": [
            {
                "hospitalization_id": row.id,
                "patient_id": row.patient,
                "admission_dttm": to_time(row.start),
                "discharge_dttm": to_time(row.end),
                "discharge_category": {True: "expired", False: "home", None: "missing"}[row.died],
            }
            for row in records.admissions or []
        ],
        "adt": [
            {
                "hospitalization_id": row.admission,
                "hospital_id": row.site,
                "location_name": row.site,
                "location_category": "icu" if row.is_icu else "ward",
                "in_dttm": to_time(row.start),
                "out_dttm": to_time(row.end),
            }
            for row in records.units or []
        ],
    }
    for name, cells in map(build_clif_event, records.events or []):
        tables.setdefault(name, []).append(cells)
    return write_csv_tables(directory, {f"clif_{name}": rows for name, rows in tables.items() if rows})


def format_fhir_time(hours):
    """Return `hours` as a FHIR dateTime in UTC. Text and None stay as they are."""
    time = hours if isinstance(hours, str) else to_time(hours)
    return time.isoformat() + "Z" if isinstance(time, datetime) else time and str(time)


def build_fhir_resources(records):
    """Return the resources by type. A death is a field of its Patient, and a unit row is a nested Encounter."""

    def make_encounter(row, **fields):
        period = {"start": format_fhir_time(row.start), "end": format_fhir_time(row.end)}
        return {"id": str(row.id), "subject": {"reference": f"Patient/{row.patient}"}, "period": period, **fields}

    def make_disposition(died):
        system = "http://terminology.hl7.org/CodeSystem/discharge-disposition"
        return {"coding": [{"system": system, "code": {True: "exp", False: "home", None: "oth"}[died]}]}

    death_times = {row.patient: format_fhir_time(row.time) for row in records.deaths or ()}
    admissions = [
        make_encounter(row, hospitalization={"dischargeDisposition": make_disposition(row.died)})
        for row in records.admissions or ()
    ]
    units = [
        make_encounter(
            row, partOf={"reference": f"Encounter/{row.admission}"}, location=[{"location": {"display": row.site}}]
        )
        for row in records.units or ()
    ]
    return {
        "Patient": [
            {
                "id": str(row.id),
                "gender": "female",
                "birthDate": str(row.birth_year),
                "deceasedDateTime": death_times.get(row.id),
            }
            for row in records.patients or map(Patient, death_times)
        ],
        "Encounter": admissions + units,
        "Observation": [
            {
                "id": str(row.id or f"{row.concept}-{row.admission}-{row.time}"),
                "code": {
                    "coding": [{"system": "http://loinc.org", "code": list_standard_codes()[row.concept][0].loinc}]
                },
                "subject": {"reference": f"Patient/{row.patient}"},
                "effectiveDateTime": format_fhir_time(row.time),
                "valueQuantity": {"value": row.value, "code": row.unit},
            }
            for row in records.events or ()
        ],
    }


def write_fhir(directory, records):
    directory.mkdir(parents=True, exist_ok=True)
    for name, resources in build_fhir_resources(records).items():
        lines = (json.dumps({"resourceType": name, **resource}) + "\n" for resource in resources)
        (directory / f"{name}.ndjson").write_text("".join(lines))
    return directory


WRITERS = {"fhir": write_fhir, "clif": write_clif, "omop": write_omop}
"""By source name. A writer takes a directory and `Records`, and returns the directory."""
SETTINGS = {"fhir": {}, "clif": {}, "omop": {}}
"""The ingest settings under which a writer's times are read as they are given."""
EVENT_FILES = {"fhir": "Observation.ndjson", "clif": "clif_vitals.csv", "omop": "measurement.csv"}
"""The file that holds the heart rates."""
ADMISSION_FILES = {"fhir": "Encounter.ndjson", "clif": "clif_hospitalization.csv", "omop": "visit_occurrence.csv"}
