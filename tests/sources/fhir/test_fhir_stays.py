"""Stays and outcomes from Encounter, Location and Patient resources."""

from datetime import timedelta

import pytest

from icuflow.errors import IcuflowError
from tests.sources.fhir.resources import (
    ICU,
    add_to_base,
    at,
    make_concept,
    make_deletion,
    make_encounter,
    make_observation,
    make_patient,
    make_resource,
    to_utc,
    write_resources,
)
from tests.sources.reading import read_source

PART_OF = {"reference": "Encounter/e"}
MIMIC = "http://mimic.mit.edu/fhir/mimic/"
HL7_DISPOSITIONS = "http://terminology.hl7.org/CodeSystem/discharge-disposition"


@pytest.fixture
def read(tmp_path):
    return lambda *resources, **settings: read_source(
        "fhir", write_resources(tmp_path, add_to_base(*resources)), **settings
    )


def make_location(name, id="icu", **fields):
    return make_resource("Location", id, name=name, **fields)


def make_discharge(code, system=HL7_DISPOSITIONS, **fields):
    return make_encounter(hospitalization={"dischargeDisposition": make_concept(code, system)}, **fields)


CASES = {
    "a location of the type ICU": ([], [{"stay_id": "e", "site": "Unit 4", "admit_time": at(0), "age": 73}]),
    "an admission of another class": ([make_encounter(class_code="AMB")], [{"site": "Unit 4"}]),
    "a location with only a name": ([make_location("Trauma SICU (TSICU)")], [{"site": "Trauma SICU (TSICU)"}]),
    "adjacent entries and a readmission": (
        [make_encounter(locations=[("icu", 60, 70), ("icu", 0, 10), ("icu", 10, 48), ("ward", 48, 60)])],
        [{"stay_id": "e", "discharge_time": at(48)}, {"stay_id": "e/3", "admit_time": at(60)}],
    ),
    "a bed inside an ICU": (
        [
            make_location("Bed 3", "bed", partOf={"reference": "Location/icu"}),
            make_encounter(locations=[("bed", 0, 9)]),
        ],
        [{"site": "Unit 4", "discharge_time": at(9)}],
    ),
    "a location by search": (
        [
            ICU | {"identifier": [{"system": "http://x.example/a", "value": "7"}]},
            make_encounter(locations=[("Location?identifier=http://x.example/a%7C7", None, None)]),
        ],
        [{"site": "Unit 4", "admit_time": at(-5), "discharge_time": at(100)}],
    ),
    "a nested encounter in an ICU": (
        [make_encounter(locations=[]), make_encounter("u", 2, 20, locations=[("icu", None, None)], partOf=PART_OF)],
        [{"stay_id": "u", "admission_id": "e", "discharge_time": at(20), "hospital_discharge_time": at(100)}],
    ),
    "an ICU encounter that names no parent": (
        [
            make_discharge("exp", locations=[]),
            make_encounter("u", 2, 20, locations=[], type=[{"text": "Admission to intensive care unit (procedure)"}]),
        ],
        [{"stay_id": "u", "site": "ICU", "died": True, "death_time": at(100)}],
    ),
    "MIMIC's identifiers": (
        [
            make_patient(identifier=[{"system": MIMIC + "identifier/patient", "value": "11"}]),
            make_encounter(
                class_code="EMER", identifier=[{"system": MIMIC + "identifier/encounter-hosp", "value": "22"}]
            ),
            make_encounter(
                "u",
                1,
                40,
                "ACUTE",
                partOf=PART_OF,
                identifier=[{"system": MIMIC + "identifier/encounter-icu", "value": "33"}],
            ),
        ],
        [{"patient_id": "11", "admission_id": "22", "stay_id": "33", "admit_time": at(1), "discharge_time": at(40)}],
    ),
    "encounters that did not take place": (
        [
            make_encounter("f", 200, 300, locations=[("icu", 200, 210)], status="entered-in-error"),
            make_encounter("g", 400, 500, locations=[("icu", 400, 410)]),
            make_deletion("Encounter/g"),
        ],
        [{"stay_id": "e"}],
    ),
    "repeated exports": (
        [
            make_encounter(meta={"lastUpdated": "2024-02-01T00:00:00Z"}),
            make_encounter(end=None, locations=[("icu", 0, None)], meta={"lastUpdated": "2024-01-02T00:00:00Z"}),
        ],
        [{"discharge_time": at(48)}],
    ),
    "a local code for death": ([make_discharge("DIED", "local")], [{"died": True, "death_time": at(100)}]),
    "a transfer": ([make_discharge("other-hcf")], [{"died": False, "transferred": True}]),
    "an unknown code and a death": (
        [make_discharge("07", "local"), make_patient(deceasedDateTime="2024-01-05")],
        [{"died": True, "death_time": at(100)}],
    ),
    "deceased at an unknown time": ([make_patient(deceasedBoolean=True)], [{"died": None}]),
    "deceased after going home": ([make_patient(deceasedBoolean=True), make_discharge("home")], [{"died": False}]),
    "deceased in the month of the stay": ([make_patient(deceasedDateTime="2024-01")], [{"died": None}]),
    "deceased in a later year": ([make_patient(deceasedDateTime="2025")], [{"died": False}]),
    "a year of birth": ([make_patient(birthDate="1950")], [{"age": 74}]),
    "a date of death is a local day": (
        [make_discharge("exp", end="2024-01-05T22:00:00-05:00"), make_patient(deceasedDateTime="2024-01-05")],
        [{"death_time": to_utc("2024-01-05T22:00:00-05:00")}],
    ),
    "a death on the day before the discharge": (
        [make_discharge("exp", end="2024-01-06T02:00:00-05:00"), make_patient(deceasedDateTime="2024-01-05")],
        [{"death_after": to_utc("2024-01-05T05:00Z"), "death_time": to_utc("2024-01-06T04:59:59.999999Z")}],
    ),
}


@pytest.mark.parametrize(("resources", "expected"), CASES.values(), ids=CASES)
def test_stays(read, resources, expected):
    stays = read(*resources).stays.to_dicts()
    assert [{name: stay[name] for name in row} for stay, row in zip(stays, expected, strict=True)] == expected


@pytest.mark.parametrize("name", ["Neuro Stepdown", "ICU step-down", "Critical Care Associates", "Unit 4"])
def test_other_location_is_an_icu_only_if_listed(read, name):
    with pytest.raises(IcuflowError, match="no ICU stay"):
        read(make_location(name))
    assert read(make_location(name), icu_locations=name.upper()).stays["site"].to_list() == [name]


def test_hospital_stays_are_inpatient_encounters_at_their_organization(read):
    provider = {"reference": "Organization/o"}
    result = read(
        make_resource("Organization", "o", name="General"),
        make_encounter(serviceProvider=provider),
        make_encounter("visit", 200, 201, "AMB", [], serviceProvider=provider),
        stays="hospital",
    )
    assert result.stays.select("stay_id", "site", "icu_transfer_time").rows() == [("e", "General", at(0))]


def test_duration_across_a_clock_change_is_elapsed_time(read):
    period = ("2024-03-09T12:00:00-05:00", "2024-03-10T12:00:00-04:00")
    (stay,) = read(make_encounter("e", *period, locations=[("icu", *period)])).stays.to_dicts()
    assert stay["discharge_time"] - stay["admit_time"] == timedelta(hours=23)


@pytest.mark.parametrize(
    "resource", [make_encounter(end="2024-01-05T12:30:00"), make_observation(time="2024-01-01T09:30:00")]
)
def test_time_without_an_offset_needs_the_time_zone(read, resource):
    with pytest.raises(IcuflowError, match="time_zone"):
        read(resource)
    assert read(resource, time_zone="UTC").events["hour"].unique().to_list() == [1]


def test_other_identifiers_of_a_patient_are_not_stored(read):
    identifiers = [{"system": "ssn", "value": "999-59-5908"}, {"system": "mrn", "value": "42"}]
    result = read(make_patient(identifier=identifiers), make_observation(subject={"identifier": identifiers[1]}))
    assert result.get_values("heart_rate") == [80]
    assert "999-59-5908" not in result.extract.stay_rows.rows.write_csv()
