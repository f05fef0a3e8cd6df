"""The tables that describe a study's stays, and the samples without a risk, from a lake and without Spark."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.monitoring.samples import read_null_risks
from icuflow.study.cohort import Cohort
from icuflow.training.cohort_summary import summarize_cohorts
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context

STUDY = {
    "name": "hourly",
    "samples": {"every": "1h"},
    "features": [{"concepts": ["temperature"], "window": "24h", "statistics": ["last"]}],
    "outcome": {"lookaheads": ["24h"]},
    "comparators": ["mews"],
    "validation": {"scheme": "holdout"},
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """Sites of 4 and 56 patients. Heart rate is hourly from hour 2, and temperature every third hour."""
    directory, index = tmp_path_factory.mktemp("summary"), np.arange(60)
    admit_time = datetime(2024, 1, 1)
    stays = pl.DataFrame(
        {
            "stay_id": index.astype(str),
            "site": np.where(index < 4, "small", "large"),
            "age": 20 + index,
            "died": index % 2 == 0,
        }
    ).with_columns(
        patient_id="stay_id", sex=pl.lit("F"), admit_time=admit_time, discharge_time=datetime(2024, 1, 3, 0, 30)
    )
    stays = stays.with_columns(death_time=pl.when("died").then("discharge_time"))
    readings = [("heart_rate", hour, 120 if hour <= 24 else 70) for hour in range(2, 49)]
    readings += [("temperature", hour, 37) for hour in range(3, 49, 3)] + [("sbp", 0, 120)]
    events = stays.select("stay_id").join(
        pl.DataFrame(readings, ["concept", "hour", "value"], orient="row"), how="cross"
    )
    (directory / "records").mkdir()
    stays.write_parquet(directory / "records/stays.parquet")
    events = events.with_columns(time=pl.lit(admit_time) + pl.duration(hours="hour")).drop("hour")
    events.write_parquet(directory / "records/events.parquet")
    return icuflow.ingest("table", directory / "records", lake=directory / "lake")


@pytest.fixture(scope="module")
def summary(lake):
    context = build_training_context(find_cohorts(icuflow.load_study(STUDY), lake))
    return summarize_cohorts(context)


def test_characteristics_summarize_vital_signs_of_the_first_day(summary):
    rows = summary.results.select("characteristics", statistic="median [IQR]")
    summaries = {
        variable: (period, value) for variable, period, value in rows.select("variable", "period", "all").rows()
    }
    assert summaries["heart_rate"] == ("mean of the first 24 h", "120 [120, 120]")
    assert summaries["sbp"] == ("mean of the first 24 h", "120 [120, 120]")
    assert summaries["mews"] == ("at 24 h, or the end of a shorter stay", "2 [2, 2]")


def test_coverage_is_as_measured_and_not_as_carried_forward(summary):
    shares = dict(summary.results.select("coverage", site="large").select("concept", "share").rows())
    assert shares["temperature"] == pytest.approx(1 / 3, abs=0.002)
    assert shares["heart_rate"] == pytest.approx(47 / 48, abs=0.002)
    assert shares["resp_rate"] == 0


def test_both_sites_are_masked_for_every_table(summary):
    assert summary.masks["internal"].list_masked_groups("site") == ["large", "small"]
    assert summary.results.select("characteristics", variable="site")["all"].to_list() == ["masked", "masked"]


def test_monitoring_gets_the_samples_without_a_risk(lake):
    study = icuflow.load_study(STUDY)
    rows = read_null_risks(study, lake, materialize_features(study, lake), [Cohort(min_age=21)])
    assert rows.filter(status="outside_cohort").rows() == [("0", "outside_cohort", 1, 48)]
    assert rows.filter(status="no_data").select("first_hour", "last_hour").rows() == [(1, 2)] * 59
