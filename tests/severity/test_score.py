import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.errors import IcuflowError
from icuflow.settings import list_builtin_configs
from icuflow.severity.catalog import load_score
from icuflow.severity.rules import WindowInput
from icuflow.severity.score import Score


def make_single_item_score(item):
    return Score.parse({"name": "custom", "items": {"only": item}}, "custom.yaml")


def test_only_the_extremes_that_can_score_are_inputs():
    keys = {(key.concept, key.statistic) for key in load_score("saps2").window_inputs}
    assert {("heart_rate", "min"), ("heart_rate", "max"), ("gcs", "min"), ("urine_output", "sum")} <= keys
    assert not {("gcs", "max"), ("bun", "min")} & keys


@given(st.lists(st.integers(20, 220), min_size=1, max_size=8))
def test_the_worst_value_gives_the_maximum_points_in_the_window(rates):
    score = load_score("saps2")

    def compute_points(minima, maxima):
        extremes = {WindowInput("heart_rate", "min", "24h"): minima, WindowInput("heart_rate", "max", "24h"): maxima}
        return score.compute_points({key: np.float32(values) for key, values in extremes.items()})[0]

    assert compute_points([min(rates)], [max(rates)]) == compute_points(rates, rates).max()


def test_a_missing_item_scores_zero_and_raises_the_missing_fraction():
    inputs = {
        WindowInput("resp_rate", "last", "24h"): np.float32([30, np.nan, np.nan]),
        WindowInput("sbp", "last", "24h"): np.float32([90, 90, np.nan]),
    }
    points, missing_fractions = load_score("qsofa").compute_points(inputs)
    assert points.tolist() == [2, 1, 0]
    assert missing_fractions == pytest.approx([1 / 3, 2 / 3, 1])


def test_an_item_that_does_not_apply_is_not_missing():
    score = make_single_item_score(
        {"concept": "pf_ratio", "when": [{"concept": "ventilation"}], "bands": [{"points": 6}]}
    )
    _, missing_fractions = score.compute_points({WindowInput("ventilation", "max", "24h"): np.float32([0, 1])})
    assert missing_fractions.tolist() == [0, 1]


def test_text_outside_the_categories_scores_zero_and_absent_text_is_missing():
    score = make_single_item_score({"attribute": "sex", "categories": {"M": 1}})
    points, missing_fractions = score.compute_points({"sex": np.array(["M", "F", None])})
    assert (points.tolist(), missing_fractions.tolist()) == ([1, 0, 0], [0, 0, 1])


@pytest.mark.parametrize("row_count", [0, 70_001])
def test_any_number_of_rows_is_scored_in_order(row_count):
    ages = np.arange(row_count) % 90.0
    assert np.array_equal(load_score("age").compute_points({"age": ages})[0], ages)


@pytest.mark.parametrize("name", list_builtin_configs("scores"))
def test_a_score_round_trips_through_yaml_and_json(name, tmp_path):
    score = load_score(name)
    (tmp_path / "copy.yaml").write_text(score.to_yaml(), encoding="utf-8")
    assert load_score(tmp_path / "copy.yaml") == score
    assert Score.model_validate_json(score.model_dump_json()) == score


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (
            {"concept": "ph", "bands": [{"below": 7.4, "points": 1}, {"below": 7.2, "points": 2}]},
            r"bands\[1\] can never",
        ),
        ({"concept": "ph", "bands": [{"bellow": 7.4, "points": 1}]}, "did you mean 'below'"),
        ({"concept": "ph", "bands": [{"above": 7, "below": 7.4, "points": 1}]}, "only one of"),
        ({"concept": "ph", "attribute": "age", "points": 1}, "exactly one of concept"),
        ({"concept": "ph"}, "exactly one of bands"),
        ({"concept": "ph", "points": 1, "mean": 7}, "go with a coefficient"),
        ({"concept": "ph", "points": 1, "window": "a day"}, "not a duration"),
        ({"concept": "ph", "coefficient": float("nan")}, "finite"),
    ],
)
def test_an_invalid_rule_is_rejected_with_its_key_path(item, message):
    with pytest.raises(IcuflowError, match=f"custom.yaml: items.only.*{message}"):
        make_single_item_score(item)


@pytest.mark.parametrize(
    ("item", "values"), [({"points": 1}, np.array(["secret"], object)), ({"categories": {"a": 1}}, np.array([1.0]))]
)
def test_an_attribute_of_the_wrong_type_is_named_without_its_value(item, values):
    with pytest.raises(IcuflowError, match="attribute 'frail'") as error_info:
        make_single_item_score({"attribute": "frail", **item}).compute_points({"frail": values})
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(("name", "message"), [("sopha", "did you mean 'sofa'"), ("absent.yaml", "Cannot read")])
def test_an_unknown_score_is_rejected(name, message):
    with pytest.raises(IcuflowError, match=message):
        load_score(name)
