"""Builds FHIR resources. Times are hours from `START`, dates, or text."""

import json
from datetime import UTC, datetime

from tests.sources.standard.writers import format_fhir_time, to_time

LOINC = "http://loinc.org"
HEART_RATE, LACTATE = "8867-4", "32693-4"


def at(hours):
    return to_time(hours).replace(tzinfo=UTC)


def to_utc(text):
    return datetime.fromisoformat(text).astimezone(UTC)


def make_concept(code, system=LOINC, display=None):
    return {"coding": [{"system": system, "code": code} | ({"display": display} if display else {})]}


def make_period(start, end):
    return {name: format_fhir_time(time) for name, time in (("start", start), ("end", end)) if time is not None}


def make_resource(resource_type, id, **fields):
    subject = {} if resource_type in ("Patient", "Location", "Medication") else {"subject": {"reference": "Patient/p"}}
    fields = {"resourceType": resource_type, "id": id, **subject, **fields}
    return {name: value for name, value in fields.items() if value is not None}


def make_patient(id="p", **fields):
    return make_resource("Patient", id, **{"gender": "female", "birthDate": "1950-06-01", **fields})


def make_encounter(id="e", start=-5, end=100, class_code="IMP", locations=(("icu", 0, 48),), **fields):
    entries = [
        {"location": {"reference": name if "?" in name else f"Location/{name}"}, "period": make_period(*period)}
        for name, *period in locations
    ]
    fields = {"status": "finished", "class": {"code": class_code}, "location": entries or None, **fields}
    return make_resource("Encounter", id, period=make_period(start, end), **fields)


def make_observation(code=HEART_RATE, value=80, time=1, issued=None, unit=None, id=None, **fields):
    defaults = {
        "status": "final",
        "code": make_concept(code) if isinstance(code, str) else code,
        "effectiveDateTime": format_fhir_time(time),
        "issued": format_fhir_time(issued),
        "valueQuantity": None if value is None else {"value": value} | ({"code": unit} if unit else {}),
    }
    return make_resource("Observation", id or f"{str(code)[-24:]}-{time}", **defaults | fields)


def make_deletion(*urls):
    entries = [{"request": {"method": "DELETE", "url": url}} for url in urls]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


ICU = make_resource("Location", "icu", name="Unit 4", type=[make_concept("ICU", "v3-RoleCode")])
BASE = [make_patient(), ICU, make_encounter(), make_observation()]


def write_resources(directory, resources, name="export.ndjson"):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text("".join(json.dumps(resource) + "\n" for resource in resources))
    return directory


def add_to_base(*resources):
    """Return `BASE` with `resources`, which replace those of the same type and id."""
    keys = {(resource["resourceType"], resource.get("id")) for resource in resources}
    return [*(resource for resource in BASE if (resource["resourceType"], resource["id"]) not in keys), *resources]
