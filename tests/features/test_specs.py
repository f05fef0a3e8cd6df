"""Feature specifications, and the declarations of the statistics."""

import numpy as np
import polars as pl
import pytest

from icuflow.evaluation.inputs import FeatureSample
from icuflow.features.definition import define_features
from icuflow.features.specs import FeatureSpec, iter_window_specs
from icuflow.study.features import FeatureGroup
from icuflow.study.statistics import STATISTICS, Statistic
from tests.builders import DICTIONARY, compute_features_at, make_event, make_stays, make_study


def test_each_column_has_a_specification():
    groups = [
        {"concepts": ["heart_rate"], "window": "0.5h", "statistics": ["p90"], "lags": 1, "differences": True},
        {"attributes": ["age", "ward"]},
        {"scores": ["qsofa"]},
    ]
    definition = define_features(
        make_study(features=groups), DICTIONARY, (), make_stays(*[{"ward": "max 2h"}] * 10), ()
    )
    assert definition.specs == (
        FeatureSpec("heart_rate_p90_0p5h", "window", "heart_rate", "p90", "0.5h"),
        FeatureSpec("heart_rate_p90_0p5h_lag1", "window", "heart_rate", "p90", "0.5h", lag=1),
        FeatureSpec("heart_rate_p90_0p5h_diff1", "window", "heart_rate", "p90", "0.5h", difference=1),
        FeatureSpec("age", "attribute", "age"),
        FeatureSpec("ward_max_2h", "level", "ward"),
        FeatureSpec("qsofa_score", "score", "qsofa"),
    )
    assert [spec.is_shifted for spec in definition.specs[:3]] == [False, True, True]


@pytest.mark.parametrize(
    ("statistic", "normal", "is_cumulative"),
    [("mean", 7.4, False), ("p10", 7.4, False), ("sd", 0, False), ("count", 0, True), ("recency", None, True)],
)
def test_a_specification_has_the_properties_of_its_statistic(statistic, normal, is_cumulative):
    specs = list(
        iter_window_specs(FeatureGroup(concepts="ph", window="1h", statistics=statistic, lags=1, differences=True))
    )
    assert [spec.with_concept_normal(7.4).normal for spec in specs] == [normal, normal, 0]
    assert specs[0].is_cumulative == is_cumulative


def test_a_statistic_with_an_underscore_in_its_name_is_a_window():
    (spec,) = iter_window_specs(FeatureGroup(concepts="map", window="24h", statistics="time_weighted_mean"))
    assert spec == FeatureSpec("map_time_weighted_mean_24h", "window", "map", "time_weighted_mean", "24h")
    assert spec.with_concept_normal(85).normal == 85


@pytest.mark.parametrize("window", ["24h", "stay"])
def test_a_declared_statistic_without_a_kernel_branch_raises(monkeypatch, window):
    monkeypatch.setitem(STATISTICS, "skewness", Statistic(-99))
    group = {"concepts": ["map"], "window": window, "statistics": ["skewness"]}
    with pytest.raises(NotImplementedError, match="no branch"):
        compute_features_at([2], [make_event("map", 1, 70)], group)


def test_each_declared_statistic_has_a_distinct_code_and_a_kernel_branch():
    assert len({statistic.code for statistic in STATISTICS.values()}) == len(STATISTICS)
    events = [make_event("map", 1, 70), make_event("map", 2, 80)]
    features = compute_features_at([3], events, {"concepts": ["map"], "statistics": list(STATISTICS)})
    assert [None] not in features.values()


def test_a_concept_with_count_in_its_name_is_represented_by_a_column_of_values():
    specs = tuple(iter_window_specs(FeatureGroup(concepts="cell_count", statistics=("count", "last"))))
    sample = FeatureSample("24h", np.zeros((1, 2)), specs, np.zeros(1), np.zeros(1), pl.Series(["A"]))
    assert list(sample.select_representative_columns()) == ["cell_count_last_stay"]
