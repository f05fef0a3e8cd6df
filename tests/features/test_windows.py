import pytest

from icuflow.errors import IcuflowError
from icuflow.features.definition import FeatureDefinition, define_features
from tests.builders import DICTIONARY, compute_features_at, make_event, make_stays, make_study


def make_hourly_group(concept, **overrides):
    return {"concepts": [concept], "window": "1h", "statistics": ["mean"]} | overrides


def test_a_delayed_result_is_missing_until_known_and_then_appears_in_the_lag_of_its_time():
    events = [make_event("lactate", 50 / 60, 4, known=130 / 60)]
    assert compute_features_at([1, 2, 3], events, make_hourly_group("lactate", lags=2, carry_forward=False)) == {
        "lactate_mean_1h": [None, None, None],
        "lactate_mean_1h_lag1": [None, None, None],
        "lactate_mean_1h_lag2": [None, None, 4],
    }
    assert compute_features_at([1], events, make_hourly_group("lactate"), clock="charted") == {"lactate_mean_1h": [4]}


def test_events_either_side_of_admission_fall_in_different_windows():
    events = [make_event("heart_rate", -0.5, 60), make_event("heart_rate", 0.5, 100)]
    features = compute_features_at([1], events, make_hourly_group("heart_rate", lags=1, differences=True))
    assert features == {"heart_rate_mean_1h": [100], "heart_rate_mean_1h_lag1": [60], "heart_rate_mean_1h_diff1": [40]}


def test_zero_urine_output_differs_from_missing_and_is_never_carried_forward():
    features = compute_features_at(
        [1, 2],
        [make_event("urine_output", 1, 0)],
        make_hourly_group("urine_output", statistics=["sum", "last", "count"]),
    )
    assert list(features.values()) == [[0, None], [0, None], [1, 0]]


def test_a_score_reads_a_running_infusion_and_ignores_a_partial_urine_window():
    events = [
        make_event("dopamine", 1, 20, end=90),
        make_event("urine_output", 2, 100),
        make_event("urine_output", 40, 100),
    ]
    assert compute_features_at([12, 48], events, {"scores": ["sofa"]}) == {"sofa_score": [4, 8]}


def test_attributes_are_encoded_as_numbers_and_a_rare_level_gets_no_column():
    stays = make_stays({"sex": "M", "ward": "West 1"}, *[{"ward": "West 1"}] * 10, {"ward": "Mr Rare's room"})
    features = compute_features_at([5], [], {"attributes": ["age", "sex", "ward", "hours_since_admission"]}, stays)
    assert features == {"age": [60], "sex": [1], "ward_west_1": [1], "hours_since_admission": [5]}


@pytest.mark.parametrize("name", ["died", "discharge_time", "transferred", "patient_id", "billed"])
def test_an_attribute_that_leaks_the_outcome_is_rejected(name):
    study = make_study(features=[{"attributes": [name]}])
    with pytest.raises(IcuflowError, match="would leak"):
        define_features(study, DICTIONARY, (), make_stays({"billed": True}), hindsight=["billed"])


def test_all_is_expanded_and_the_definition_round_trips_through_json():
    study = make_study(features=[make_hourly_group("all", window="0.5h"), {"scores": ["saps2"]}])
    definition = define_features(study, DICTIONARY, {"sbp"}, make_stays({"aids": True}), hindsight=["aids"])
    assert definition.columns == ("sbp_mean_0p5h", "saps2_score")
    assert "aids" not in definition.stay_columns
    assert FeatureDefinition.model_validate_json(definition.model_dump_json()).columns == definition.columns


def test_chronic_conditions_are_features_only_when_requested():
    stays = make_stays({"diabetes": True, "pneumonia": True})
    assert compute_features_at([1], [], {"chronic_conditions": True}, stays) == {"diabetes": [1]}
    assert compute_features_at([1], [], {"chronic_conditions": "diabetes"}, stays) == {"diabetes": [1]}
    with pytest.raises(IcuflowError, match="unknown chronic condition 'pneumonia'"):
        compute_features_at([1], [], {"chronic_conditions": ["pneumonia"]}, stays)
