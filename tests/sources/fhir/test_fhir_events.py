"""Events from Observation, Procedure and medication resources."""

import random
import string

import polars as pl
import pytest

from icuflow.sources.fhir.elements import hash_resource_ids
from icuflow.sources.fhir.events import NO_DAY, WITHDRAWN
from icuflow.timelines.schema import UNKNOWN_DOSE
from tests.sources.fhir.resources import (
    HEART_RATE,
    LACTATE,
    LOINC,
    add_to_base,
    make_concept,
    make_deletion,
    make_encounter,
    make_observation,
    make_period,
    make_resource,
    write_resources,
)
from tests.sources.reading import read_source
from tests.sources.standard.writers import format_fhir_time

MIMIC = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
LABORATORY = [make_concept("laboratory", "observation-category")]
LOCAL_CODE = make_concept("LAC", "http://lab.example", "Laktat")


@pytest.fixture
def read(tmp_path):
    return lambda *resources, **settings: read_source(
        "fhir", write_resources(tmp_path, add_to_base(*resources)), **settings
    )


def list_other_events(result, *columns):
    return result.events.filter(pl.col("concept") != "heart_rate", pl.col("value").is_not_nan()).select(columns).rows()


def make_component(code, value):
    if isinstance(value, str):
        return {"code": make_concept(code), "valueCodeableConcept": make_concept(value)}
    return {"code": make_concept(code), "valueQuantity": {"value": value, "code": "mm[Hg]"}}


def make_infusion(rate=None, unit="ug/kg/min", id="m", **fields):
    defaults = {"status": "completed", "effectivePeriod": make_period(2, 5)}
    defaults["dosage"] = {"dose": {"value": 4}} if rate is None else {"rateQuantity": {"value": rate, "code": unit}}
    if "medicationReference" not in fields:
        defaults["medicationCodeableConcept"] = make_concept("7512", RXNORM)
    return make_resource("MedicationAdministration", id, **defaults | fields)


def make_order(name, route="IV", **fields):
    defaults = {"status": "active", "intent": "order", "authoredOn": format_fhir_time(3)}
    drug = {"medicationCodeableConcept": {"text": name}, "dosageInstruction": [{"route": {"text": route}}]}
    return make_resource("MedicationRequest", name + route, **defaults | drug | fields)


def make_procedure(name, **fields):
    defaults = {"status": "completed", "code": make_concept("1", "local", name), "performedPeriod": make_period(2, 5)}
    return make_resource("Procedure", name, **defaults | fields)


VALUE_CASES = {
    "a panel": (
        [make_observation("85354-9", None, component=[make_component("8480-6", 120), make_component("8462-4", 70)])],
        [("dbp", 70), ("sbp", 120)],
    ),
    "coded GCS answers": (
        [make_observation("9269-2", 7, unit="{score}", component=[make_component("9268-4", "LA6566-9")])],
        [("gcs", 7), ("gcs_motor", 5)],
    ),
    "an untestable verbal score": (
        [make_observation("9270-0", None, valueString="Not testable: intubated")],
        [("intubated", 1)],
    ),
    "saturation by category": (
        [make_observation("2708-6", 95), make_observation("2708-6", 91, 2, category=LABORATORY)],
        [("sao2", 91), ("spo2", 95)],
    ),
    "the same code in another system": ([make_observation(make_concept(LACTATE, "http://lab.example"), 2)], []),
    "no code": ([make_observation(None), make_observation({"text": "Note"}), make_observation({"coding": []})], []),
    "a local coding before LOINC": (
        [make_observation({"coding": LOCAL_CODE["coding"] + make_concept(LACTATE)["coding"]}, 2)],
        [("lactate", 2)],
    ),
    "MIMIC's item ids": (
        [
            make_observation(make_concept("223761", MIMIC + "chartevents-d-items"), 98.6),
            make_observation(make_concept("50813", MIMIC + "d-labitems"), 2, 2),
            make_observation(make_concept("50813", MIMIC + "d-items"), 3, 3),
        ],
        [("lactate", 2), ("temperature", 37)],
    ),
    "units": (
        [make_observation("8310-5", 98.6, unit="[degF]"), make_observation(LACTATE, 2, unit="furlong")],
        [("temperature", 37)],
    ),
    "a comparator, an integer and text": (
        [
            make_observation(LACTATE, valueQuantity={"value": 0.5, "comparator": "<", "unit": "mmol/L"}),
            make_observation("9269-2", None, valueInteger=12),
            make_observation("2160-0", None, valueString="<0.2"),
        ],
        [("creatinine", 0.2), ("gcs", 12), ("lactate", 0.5)],
    ),
    "a gas of blood needs its specimen": (
        [
            make_resource("Specimen", "s", type={"text": "Arterial blood specimen"}),
            make_observation("11556-8", 90, specimen={"reference": "Specimen/s"}),
            make_observation("11556-8", 40, 2, specimen={"reference": "Specimen/t"}),
        ],
        [("pao2", 90)],
    ),
    "every form of reference": (
        [
            make_observation(LACTATE, value, value, subject={"reference": reference})
            for value, reference in enumerate(["urn:uuid:p", "https://x.example/Patient/p/_history/2", "Patient/q"], 1)
        ],
        [("lactate", 1), ("lactate", 2)],
    ),
    "a Bundle": (
        [
            {
                "resourceType": "Bundle",
                "entry": [
                    {"fullUrl": "urn:uuid:1", "resource": add_to_base()[0]},
                    {"resource": make_observation(LACTATE, 2, subject={"reference": "urn:uuid:1"})},
                ],
            }
        ],
        [("lactate", 2)],
    ),
    "a contained Observation is not read": (
        [{"contained": [make_observation(LACTATE, 2)]} | make_resource("DiagnosticReport", "r")],
        [],
    ),
    "irrigant": (
        [
            make_observation(make_concept("227488", MIMIC + "d-items"), 3000, 2),
            make_observation(make_concept("227489", MIMIC + "d-items"), 3200, 3),
        ],
        [("urine_output", 200)],
    ),
    "a rate": ([make_infusion(0.1)], [("norepinephrine", 0.1)]),
    "an unusable dose": ([make_infusion(5, "mL/h"), make_infusion(id="n")], [("norepinephrine", UNKNOWN_DOSE)] * 2),
    "a bolus": ([make_infusion(effectivePeriod=None, effectiveDateTime=format_fhir_time(2))], []),
    "a dose that was not given": ([make_infusion(0.1, status="not-done")], []),
    "a ratio": (
        [
            make_infusion(
                medicationCodeableConcept={"text": "Vasopressin 20 U/100 mL"},
                dosage={
                    "rateRatio": {"numerator": {"value": 6, "code": "U"}, "denominator": {"value": 2, "code": "h"}}
                },
            )
        ],
        [("vasopressin", 0.05)],
    ),
    "a drug by reference": (
        [
            make_resource("Medication", "d", code=make_concept("1", RXNORM, "Norepinephrine 4 MG/250 ML")),
            make_infusion(0.1, medicationReference={"reference": "Medication/d"}),
            make_infusion(
                5,
                id="n",
                medicationReference={"reference": "#c"},
                contained=[make_resource("Medication", "c", code={"text": "DOPamine"})],
            ),
            make_infusion(0.1, id="o", medicationReference={"display": "Lidocaine with epinephrine"}),
        ],
        [("dopamine", 5), ("norepinephrine", 0.1)],
    ),
    "orders": (
        [
            make_order("Meropenem"),
            make_order("Erythromycin", "Both eyes"),
            make_order("Cefepime", intent="proposal"),
            make_order("Pantoprazole"),
        ],
        [("antibiotic", 1)],
    ),
    "procedures": (
        [
            make_procedure(name)
            for name in ("Mechanical ventilation", "Weaning from mechanical ventilation", "Hemodialysis")
        ],
        [("dialysis", 1), ("ventilation", 1)],
    ),
}


@pytest.mark.parametrize(("resources", "expected"), VALUE_CASES.values(), ids=VALUE_CASES)
def test_values(read, resources, expected):
    assert list_other_events(read(*resources), "concept", "value") == expected


TIME_CASES = {
    "issued": (make_observation(LACTATE, 2, 1, 2.5), (1, 2.5)),
    "issued before the draw": (make_observation(LACTATE, 2, 2, 1), (2, 2)),
    "no issued": (make_observation(LACTATE, 2, 1, meta={"lastUpdated": format_fhir_time(2)}), (1, 5)),
    "no issued in a vital sign": (make_observation("9279-1", 20, 1), (1, None)),
    "no issued in the laboratory's temperature": (make_observation("8310-5", 37, category=LABORATORY), (1, 5)),
    "a correction with no issued": (
        make_observation(LACTATE, 2, status="corrected", meta={"lastUpdated": format_fhir_time(30)}),
        (1, 30),
    ),
    "an instant": (make_observation(LACTATE, 2, None, 3, effectiveInstant=format_fhir_time(2)), (2, 3)),
    "a period": (make_observation(LACTATE, 2, None, effectivePeriod=make_period(1, 9)), (1, 13)),
    "only issued": (make_observation(LACTATE, 2, None, 3), (3, 3)),
}


@pytest.mark.parametrize(("resource", "expected"), TIME_CASES.values(), ids=TIME_CASES)
def test_known_times(read, resource, expected):
    assert list_other_events(read(resource), "hour", "known_hour") == [expected]


def test_delay_is_reported_only_if_it_was_assumed(read):
    assert read(make_observation(LACTATE, 2, 1, 2)).extract.facts.lab_delay is None
    assert read(make_observation(LACTATE, 2, 1), lab_delay="2h").extract.facts.lab_delay == "2h"


def test_date_ends_at_the_local_midnight_and_a_month_is_dropped(read):
    encounter = make_encounter(end="2024-01-05T12:00:00-05:00")
    result = read(encounter, make_observation("9279-1", 20, "2024-01-01"), make_observation("9279-1", 21, "2024-01"))
    assert list_other_events(result, "hour") == [(pytest.approx(20.5),)]
    assert result.row_counts.dropped[NO_DAY] == 1


@pytest.mark.parametrize("status", ["entered-in-error", "cancelled", None])
def test_every_version_of_a_withdrawn_result_is_dropped(read, status):
    withdrawal = (
        make_observation(LACTATE, 21, 1, 5, status=status) if status else make_deletion("Observation/32693-4-1")
    )
    result = read(make_observation(LACTATE, 21, 1, 2), withdrawal)
    assert (result.get_values("lactate"), result.row_counts.dropped[WITHDRAWN]) == ([], 2 if status else 1)


@pytest.mark.parametrize("key", ["http://lab.example|LAC", "LAC", "text|Laktat"])
def test_local_code_goes_in_the_mapping(read, key):
    resource = make_observation(LOCAL_CODE, 2)
    assert read(resource, mapping={"tables": {"observation": {"codes": {key: "lactate"}}}}).get_values("lactate") == [2]


def test_mapping_overrides_a_standard_code(read):
    resource = make_observation({"coding": make_concept(HEART_RATE)["coding"] + LOCAL_CODE["coding"]}, 2, 5)
    result = read(
        resource, make_observation("9279-1", 20), mapping={"codes": {"LAC": "lactate", f"{LOINC}|9279-1": []}}
    )
    assert list_other_events(result, "concept", "value") == [("lactate", 2)]


def test_hash_is_stable_and_independent_of_the_other_ids():
    rng = random.Random(0)
    ids = pl.Series(list({"".join(rng.choices(string.hexdigits + "é", k=rng.randrange(70))) for _ in range(3000)}))
    hashes = hash_resource_ids(ids, "Observation")
    assert hashes.n_unique() == len(ids)
    assert [hash_resource_ids(ids[index : index + 1], "Observation").item() for index in range(50)] == list(hashes[:50])
    assert not hashes.is_in(hash_resource_ids(ids, "Procedure").implode()).any()
    assert hash_resource_ids(pl.Series(["blood-pressure", None]), "Observation").to_list() == [
        -6352167913719027289,
        None,
    ]
