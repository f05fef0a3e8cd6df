"""Corrections, withdrawals and deletions in increments."""

import polars as pl
import pytest

import icuflow
from icuflow.durations import HOUR
from tests.sources.fhir.resources import (
    BASE,
    LACTATE,
    add_to_base,
    at,
    make_concept,
    make_deletion,
    make_encounter,
    make_observation,
    make_patient,
    write_resources,
)

RESULT = make_observation(LACTATE, 21, 1, 2, id="r")
MIMIC_ITEMS = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-d-items"


@pytest.fixture
def send(tmp_path):
    def ingest_resources(*resources, lake="lake"):
        directory = write_resources(tmp_path / f"input-{len(list(tmp_path.iterdir()))}", resources)
        return icuflow.ingest("fhir", directory, lake=tmp_path / lake, append=True)

    return ingest_resources


def list_versions(lake, concept="lactate"):
    """Return the value of each event of `concept`, and the hour at which it became known."""
    (row,) = lake.read("timelines").to_pylist()
    concepts = [name for name, count in zip(row["concepts"], row["counts"], strict=True) for _ in range(count)]
    known_hours = [
        (time + delay - at(0).timestamp() * 1e6) / HOUR for time, delay in zip(row["times"], row["delays"], strict=True)
    ]
    return [
        (value, hour) for name, value, hour in zip(concepts, row["values"], known_hours, strict=True) if name == concept
    ]


def test_correction_is_a_version_from_when_it_was_issued(send):
    correction = make_observation(LACTATE, 2.1, 1, 6, id="r", status="corrected")
    send(*BASE, RESULT)
    lake = send(correction)
    assert list_versions(lake) == [(21, 2), (2.1, 6)]
    expected = send(*BASE, correction, RESULT, RESULT, lake="whole").read("timelines")
    assert send(RESULT).read("timelines").to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(
    "withdrawal",
    [
        make_observation(LACTATE, None, None, id="r", status="entered-in-error"),
        make_deletion("https://x.example/fhir/Observation/r"),
    ],
    ids=["status", "deletion"],
)
def test_later_increment_withdraws_a_result(send, withdrawal):
    unmatched = make_observation(LACTATE, 5, 90, id="r")
    assert len(send(*BASE, RESULT, unmatched, make_observation(LACTATE, 3, 4, 5)).read("waiting")) == 1
    lake = send(withdrawal)
    assert (list_versions(lake), len(lake.read("waiting"))) == ([(3, 5)], 0)
    assert list_versions(send(RESULT)) == [(3, 5)]


def test_netted_output_can_be_withdrawn(send):
    irrigant, foley = make_concept("227488", MIMIC_ITEMS), make_concept("226559", MIMIC_ITEMS)
    lake = send(*BASE, make_observation(irrigant, 100, 2), make_observation(foley, 300, 3, id="u"))
    assert list_versions(lake, "urine_output") == [(200, 3)]
    assert list_versions(send(make_deletion("Observation/u")), "urine_output") == []


def test_encounters_are_replaced_and_deleted(send):
    other = make_encounter("f", subject={"reference": "Patient/q"})
    open_encounter = make_encounter(end=None, locations=[("icu", 0, 10), ("icu", 30, None)])
    assert len(send(*add_to_base(make_patient("q"), other, open_encounter)).read("stays")) == 3
    lake = send(make_encounter(), make_deletion("Patient/q"))
    assert pl.DataFrame(lake.read("stays")).select("stay_id", "discharge_time").rows() == [("e", at(48))]
    assert list_versions(lake, "heart_rate") == [(80, 1)]
