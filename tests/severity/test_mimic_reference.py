"""Scores and vasopressors on the MIMIC-IV demo, against mimic-code and the raw infusion rows."""

import numpy as np
import polars as pl
import pytest

from icuflow.cohort.samples import Samples
from icuflow.durations import HOUR
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.severity.catalog import load_score
from icuflow.timelines.batch import get_timestamps
from tests.builders import make_study
from tests.sources.published import assemble_result
from tests.sources.reading import read_source

VASOPRESSOR_ITEMS = ["221906", "221289", "221662", "221749", "222315"]


@pytest.fixture(scope="module")
def calculator(real_data):
    source_result = read_source("mimic-iv", real_data / "mimic-iv-demo")
    rows = assemble_result(source_result).rows
    study = make_study(features=[{"concepts": ["vasopressors"], "statistics": ["last"]}])
    return FeatureCalculator(define_features(study, source_result.extract.dictionary, (), rows, ()), rows)


@pytest.mark.parametrize(("name", "column", "tolerance"), [("saps2", "saps2", 4), ("sofa", "first_day_sofa", 0.8)])
def test_first_day_scores_agree_with_mimic_code(calculator, real_data, name, column, tolerance):
    reference = pl.read_csv(real_data / "mimic-iv-demo-reference/stays.csv", schema_overrides={"stay_id": pl.String})
    score = load_score(name)
    [(points, _)] = calculator.compute_scores(
        [score], Samples.from_stay_times(get_timestamps(calculator.rows, "admit_time") + 24 * HOUR), score.attributes
    )
    paired = pl.DataFrame({"stay_id": calculator.rows["stay_id"], "points": points}).join(reference, on="stay_id")
    assert len(paired) == 73
    for subset in (paired, paired.filter(pl.col("stay_hours") > 24)):
        assert subset["points"].mean() == pytest.approx(subset[column].mean(), abs=tolerance)


def test_few_vasopressor_hours_read_zero_and_none_after_a_rate_change(calculator, real_data):
    [path] = (real_data / "mimic-iv-demo/icu").glob("inputevents.*")
    infusions = pl.read_csv(path, infer_schema=False).filter(pl.col("itemid").is_in(VASOPRESSOR_ITEMS))
    infusions = infusions.drop_nulls("rate").with_columns(
        pl.col("starttime", "endtime", "storetime").str.to_datetime(time_unit="us").cast(pl.Int64)
    )
    admit_time, discharge_time = (pl.col(name).cast(pl.Int64) for name in ("admit_time", "discharge_time"))
    hours = pl.DataFrame(calculator.rows.select(["stay_id", "admit_time", "discharge_time"])).with_row_index("stay")
    hours = hours.select("stay", "stay_id", time=pl.int_ranges(admit_time + HOUR, discharge_time, HOUR))
    hours = hours.explode("time").drop_nulls()
    values = calculator.compute_features(Samples(hours["stay"].to_numpy().astype(np.int64), hours["time"].to_numpy()))[
        0
    ]
    time = pl.col("time")
    started = hours.with_columns(value=values).join(infusions, on="stay_id").filter(pl.col("starttime") <= time)
    running = started.filter(time < pl.col("endtime")).unique(["stay", "time"])
    zeros = running.filter(value=0).select("stay", "time")
    assert len(running) == 2705
    assert len(zeros) <= 350
    known_rows = started.join(zeros, on=["stay", "time"]).filter(pl.col("storetime") <= time)
    last_rows = known_rows.sort("starttime").unique(["stay", "time", "itemid"], keep="last")
    assert "ChangeDose/Rate" not in set(last_rows["statusdescription"])
