"""Scoring, monitoring and serving parse times as the lake's ingest did."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from icuflow.errors import IcuflowError
from icuflow.inference.batch import write_risks
from icuflow.monitoring.samples import parse_since
from icuflow.serving.model import ServedModel
from icuflow.serving.package import FetchedModel, PackagedModel
from tests.builders import make_study
from tests.cleaning.time_cases import ingest_rows, make_event, make_stay
from tests.serving.packages import fit_package

ADMIT_TIME = "2024-07-01 08:00"
EVENTS = [
    make_event("2024-07-02 07:00", value=1),
    make_event("2024-07-02 09:30", value=5),
    make_event("2024-07-02", value=9),
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    stays, settings = [make_stay(admit=ADMIT_TIME, discharge="2024-07-04 08:00")], {"date_order": "day_first"}
    return ingest_rows(tmp_path_factory.mktemp("berlin"), stays, EVENTS, time_zone="Europe/Berlin", **settings)


@pytest.fixture(scope="module")
def make_package():
    """A factory of models whose risk increases with the maximum lactate."""
    study = make_study(features=[{"concepts": ["lactate"], "window": "5d", "statistics": ["max"]}], models=["logistic"])
    matrix = np.random.default_rng(0).uniform(0, 10, (300, 2))
    labels = matrix[:, 0] > matrix[:, 1]
    return lambda time_format: fit_package(study, matrix[:, :1], labels, ["lactate"], time_format=time_format)


def serve_risk(package, as_of, admit_time=ADMIT_TIME):
    arrays = {name: [event[name] for event in EVENTS] for name in ("concept", "time", "value")}
    request = pd.DataFrame([{"admit_time": admit_time, "as_of": as_of} | arrays])
    return ServedModel(package).predict(request)["risk"].item()


@pytest.mark.parametrize(
    ("as_of", "expected_hour", "expected_lactate"),
    [
        ("2024-07-02 08:00", 24, 1),
        ("02/07/2024 08:00", 24, 1),
        ("2024-07-02T06:00Z", 24, 1),
        ("2024-07-02T23:59:00", 40 - 1 / 60, 5),
        ("2024-07-03", 40, 9),
    ],
)
def test_as_of_is_parsed_in_the_lake_time_zone(lake, make_package, tmp_path, as_of, expected_hour, expected_lactate):
    make_package(lake.manifest.get_time_format()).save(tmp_path / "model")
    package = PackagedModel.load(tmp_path / "model")
    expected_risk = package.model.predict_risk(np.array([[expected_lactate]], np.float32)).item()
    (row,) = lake.read(write_risks(FetchedModel(package, "times", "1"), lake, as_of).table).to_pylist()
    assert (row["hour"], row["risk"]) == pytest.approx((expected_hour, expected_risk))
    assert serve_risk(package, as_of) == pytest.approx(expected_risk)


def test_extract_time_is_displayed_in_the_lake_time_zone(lake, make_package):
    with pytest.raises(IcuflowError, match="2024-07-04 08:00:00 Europe/Berlin"):
        write_risks(FetchedModel(make_package(None), "times", "1"), lake, "2024-07-04 08:01")


@pytest.mark.parametrize(("offset", "as_of"), [("", "2024-07-02T08:00+02:00"), ("+02:00", "2024-07-02 08:00")])
def test_mixing_naive_and_zoned_as_of_requires_a_time_zone(make_package, tmp_path, offset, as_of):
    lake = ingest_rows(tmp_path, [make_stay(admit=ADMIT_TIME + offset, discharge=f"2024-07-04 08:00{offset}")])
    with pytest.raises(IcuflowError, match=r"as_of.*time_zone"):
        write_risks(FetchedModel(make_package(None), "times", "1"), lake, as_of)


def test_request_with_naive_and_zoned_times_requires_a_time_zone(make_package):
    with pytest.raises(IcuflowError, match=r"Row 0 mixes.*time_zone"):
        serve_risk(make_package(None), "2024-07-02T08:00+02:00")


@pytest.mark.parametrize("since", ["2024-07-02", "02/07/2024", "2 Jul 2024", "56h"])
def test_since_is_parsed_in_the_lake_time_zone(lake, since):
    assert parse_since(since, lake) == datetime(2024, 7, 1, 22, tzinfo=UTC).timestamp() * 1e6


def test_first_release_lake_reads_its_time_format_from_the_append_options(lake):
    source = lake.manifest.source.model_copy(update={"time_zone": None, "date_order": None})
    assert lake.manifest.model_copy(update={"source": source}).get_time_format() == lake.manifest.get_time_format()
