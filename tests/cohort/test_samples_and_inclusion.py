import pytest

from icuflow.errors import IcuflowError
from tests.builders import make_event
from tests.features.tables import build_feature_table


@pytest.mark.parametrize(
    ("stay", "samples", "expected_hours"),
    [
        ({"discharge_time": 3}, {"every": "1h"}, [1, 2]),
        ({"discharge_time": 36, "death_time": 30}, {"every": "10h"}, [10, 20]),
        ({"discharge_time": None, "observed_until": 48}, {"every": "24h"}, [24, 48]),
        ({"discharge_time": None, "died": None}, {"every": "500h"}, [500, 1000]),
        ({"discharge_time": 48}, {"at": "48h"}, []),
        ({}, {"every": "10h", "earliest": "15h", "latest": "30h"}, [20, 30]),
        ({}, {"at_start_of": "ventilation"}, [7]),
        ({}, {"at_start_of": "ventilation", "earliest": "9h"}, [9]),
    ],
)
def test_sample_times(stay, samples, expected_hours):
    events = [make_event("ventilation", 1, 0), make_event("ventilation", 7, 1)]
    assert build_feature_table([stay], events, samples=samples)[1]["hour"].to_pylist() == expected_hours


def test_samples_before_the_end_have_one_label_each():
    keys = {"samples": {"before_end": True, "earliest": "3h"}, "outcome": {"lookaheads": ["12h", "24h"]}}
    _, table = build_feature_table([{"death_time": 30}, {"discharge_time": 26}], **keys)
    rows = table.select(["hour", "label_12h", "label_24h"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [(6, None, 1), (18, 1, None), (14, 0, None)]


def test_features_do_not_depend_on_later_events_or_the_outcome():
    events = [make_event("heart_rate", hour, 80 + hour, stay=stay) for stay in (0, 1) for hour in range(24)]
    features = [{"concepts": "all", "statistics": ["mean", "slope", "count", "recency"]}, {"scores": ["sofa"]}]
    stays = [{"death_time": 25, "discharge_time": 25}, {}]
    _, table = build_feature_table(
        stays, [*events, make_event("heart_rate", 24.5, 20)], samples={"at": "24h"}, features=features
    )
    death_row, survivor_row = table.drop_columns(
        ["stay_id", "patient_id", "hours_to_event", "hours_to_end"]
    ).to_pylist()
    assert death_row == survivor_row | {"label_24h": 1}


STAYS = [
    {"age": 17.0, "kind": "a"},
    {"age": None, "kind": "b", "stay_number": 2},
    {"discharge_time": 10, "hospital_discharge_time": 50, "death_time": 50, "admit_time": 2},
    {"kind": "7", "covid19": True},
]


@pytest.mark.parametrize(
    ("cohort", "expected_indices"),
    [
        ({"min_age": 18}, "23"),
        ({"max_age": 17}, "0"),
        ({"min_stay": "24h"}, "013"),
        ({"first_stay_only": True}, "023"),
        ({"where": {"kind": ["a", "b"]}}, "01"),
        ({"where": {"kind": 7}}, "3"),
        ({"where": {"covid19": True}}, "3"),
        ({"where": {"admit_time": {"min": "2023-11-15"}}}, "2"),
        ({"where": {"age": {"min": 17, "max": 60}}}, "0"),
        ({"ventilated": True}, "1"),
        ({"exclude_ward_deaths": True}, "013"),
        ({"measured": {"concepts": ["sbp", "ventilation", "crp"], "within": "24h", "missing_at_most": 1}}, "01"),
    ],
)
def test_each_criterion_keeps_its_stays_and_is_counted(cohort, expected_indices):
    events = [
        make_event("sbp", 1, 90, stay=0),
        make_event("ventilation", 9, 1, stay=1),
        make_event("sbp", 30, 90, stay=3),
    ]
    flow, table = build_feature_table(STAYS, events, cohort=cohort, samples={"at": "1h"})
    assert table["stay_id"].to_pylist() == [f"s{index}" for index in expected_indices]
    assert list(flow.values()) == [4, len(expected_indices), len(expected_indices)]


@pytest.mark.parametrize(
    ("where", "message"),
    [({"kin": "a"}, "did you mean 'kind'"), ({"age": "old"}, "does not fit"), ({"kind": {"min": 3}}, "does not fit")],
)
def test_a_condition_that_does_not_fit_is_rejected(where, message):
    with pytest.raises(IcuflowError, match=message):
        build_feature_table(STAYS, cohort={"where": where})
