"""Onsets in the MIMIC-IV demo, against those that mimic-code computes."""

import polars as pl
import pytest

import icuflow
from icuflow.durations import HOUR, MAX_TIMESTAMP
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.materialization import plan_features
from icuflow.timelines.batch import get_timestamps
from tests.builders import make_study

URINE_CONDITION = {"concept": "urine_output", "rate": {"below": 0.5, "per_kg": True, "over": "6h"}, "valid_for": "12h"}


@pytest.fixture(scope="module")
def lake(real_data, tmp_path_factory):
    return icuflow.ingest("mimic-iv", real_data / "mimic-iv-demo", tmp_path_factory.mktemp("lake"))


@pytest.mark.parametrize(
    ("outcome", "column", "min_share"),
    [
        ({"event": "aki_creatinine"}, "aki_creatinine_hour", 0.9),
        ({"definition": {"name": "oliguria", "onset": URINE_CONDITION}}, "aki_urine_hour", 0.8),
        ({"event": "sepsis3"}, "sepsis3_suspicion_hour", 0.7),
    ],
)
def test_onsets_agree_with_mimic_code(lake, real_data, outcome, column, min_share):
    study, rows = make_study(outcome=outcome | {"lookaheads": ["24h"]}), lake.read("timelines")
    plan = plan_features(study, lake, lake.read("stays"))
    times = plan.label_cohort(FeatureCalculator(plan.definition, rows)).event_times
    hours = pl.Series((times - get_timestamps(rows, "admit_time")) / HOUR).set(pl.Series(times == MAX_TIMESTAMP), None)
    onsets = pl.DataFrame({"stay_id": pl.Series(rows["stay_id"]).cast(pl.Int64), "hour": hours})
    compared = pl.read_csv(real_data / "mimic-iv-demo-reference/stays.csv").join(onsets, on="stay_id")
    agrees = ((compared["hour"] - compared[column]).abs() <= 1) | compared["hour"].eq_missing(compared[column])
    assert compared.height == 73
    assert agrees.sum() >= min_share * compared.height
