import random

import pytest

from tests.builders import make_event
from tests.features.tables import build_feature_table

OPEN = {"discharge_time": None, "died": None}
WARD_DEATH = {"discharge_time": 10, "hospital_discharge_time": 30, "death_time": 30}
TRANSFER = {"discharge_time": 10, "transferred": True}
DAY_OF_DEATH = {"discharge_time": None, "observed_until": 48, "death_after": 96, "death_time": 120}


def compute_label(stay, hour, lookahead, other_stays=(), events=(), extract_hour=1000, **outcome):
    keys = {"samples": {"at": f"{hour}h"}, "outcome": {"lookaheads": [lookahead], **outcome}}
    return build_feature_table([stay, *other_stays], events, extract_hour, **keys)[1][f"label_{lookahead}"][0].as_py()


@pytest.mark.parametrize(
    ("stay", "hour", "lookahead", "outcome", "expected"),
    [
        ({"death_time": 30}, 6, "24h", {}, 1),
        ({"death_time": 30}, 5, "24h", {}, 0),
        ({"death_time": 30}, 5, "stay", {}, 1),
        ({"discharge_time": 10}, 9, "24h", {}, 0),
        (WARD_DEATH, 9, "24h", {}, 1),
        (WARD_DEATH, 9, "12h", {}, 0),
        (WARD_DEATH, 9, "stay", {"event": "icu_death"}, 0),
        (WARD_DEATH, 9, "stay", {"event": "icu_death", "icu_death_grace": "20h"}, 1),
        ({**WARD_DEATH, "icu_exit_time": 30}, 9, "stay", {"event": "icu_death"}, 1),
        ({"discharge_time": 10, "death_after": 10, "death_time": 9000}, 9, "stay", {"event": "icu_death"}, None),
        (TRANSFER, 5, "5h", {}, 0),
        (TRANSFER, 5, "6h", {}, None),
        (TRANSFER, 5, "stay", {}, None),
        (TRANSFER, 5, "stay", {"transfer": "alive"}, 0),
        ({**TRANSFER, "hospital_discharge_time": 90}, 5, "stay", {"event": "icu_death"}, 0),
        ({"discharge_time": 10, "died": None}, 5, "4h", {}, 0),
        ({"discharge_time": 10, "died": None}, 5, "24h", {}, None),
        ({"discharge_time": 10, "died": None, "hospital_discharge_time": None}, 5, "stay", {"event": "icu_death"}, 0),
        (OPEN, 976, "24h", {}, 0),
        (OPEN, 977, "24h", {}, None),
        (OPEN, 5, "stay", {}, None),
        (OPEN, 977, "24h", {"event": "icu_death"}, None),
        (OPEN, 5, "stay", {"event": "icu_death"}, None),
        (DAY_OF_DEATH, 48, "3d", {}, 1),
        (DAY_OF_DEATH, 48, "2d", {}, 0),
        (DAY_OF_DEATH, 48, "60h", {}, None),
        ({"icu_transfer_time": 30}, 24, "28d", {"event": "icu_transfer"}, 1),
        ({"icu_transfer_time": 30}, 24, "5h", {"event": "icu_transfer"}, 0),
    ],
)
def test_labels(stay, hour, lookahead, outcome, expected):
    assert compute_label(stay, hour, lookahead, **outcome) == expected


def test_an_early_death_is_censored_while_other_stays_are_open():
    death = {"death_time": 30, "discharge_time": 30}
    assert compute_label(death, 20, "24h", other_stays=[OPEN], extract_hour=40) is None
    assert compute_label(death, 20, "24h", other_stays=[OPEN | {"observed_until": 40}], extract_hour=40) is None
    assert compute_label(death, 16, "24h", other_stays=[OPEN], extract_hour=40) == 1
    assert compute_label(death, 20, "24h", extract_hour=30) == 1


def test_a_stay_last_observed_just_before_the_extract_time_is_open():
    death, open_stay = {"death_time": 30, "discharge_time": 30}, OPEN | {"observed_until": 40}
    assert compute_label(death, 20, "24h", other_stays=[open_stay], extract_hour=46) is None
    assert compute_label(death, 16, "24h", other_stays=[open_stay], extract_hour=46) == 1
    assert (
        compute_label(death, 20, "24h", other_stays=[open_stay], extract_hour=65) == 1
    )  # the open stay was lost to follow-up


@pytest.mark.parametrize("lookahead", ["72h", "stay"])
def test_the_death_rate_of_a_live_extract_is_that_of_the_ended_stays(lookahead):
    generator = random.Random(0)
    ended_stays = []
    for _ in range(4000):
        admit_hour, dies = generator.uniform(0, 400), generator.random() < 0.3
        end_hour = admit_hour + (generator.uniform(2, 12) if dies else generator.uniform(100, 200))
        ended_stays.append(
            {"admit_time": admit_hour, "discharge_time": end_hour} | ({"death_time": end_hour} if dies else {})
        )
    live_stays = [
        stay if stay["discharge_time"] <= 402 else {"admit_time": stay["admit_time"], **OPEN} for stay in ended_stays
    ]

    _, table = build_feature_table(
        live_stays, extract_hour=402, samples={"at": "1h"}, outcome={"lookaheads": [lookahead]}
    )

    assert table[f"label_{lookahead}"].drop_null().to_numpy().mean() == pytest.approx(0.3, abs=0.025)


def test_an_episode_is_an_outcome_for_stays_without_an_earlier_start():
    events = [make_event("dialysis", 5, 1, stay=0), make_event("dialysis", 50, 1, stay=1)]
    keys = {"samples": {"at": "24h"}, "outcome": {"event": "dialysis", "lookaheads": ["28d"]}}
    flow, table = build_feature_table([{}, {}, {}], events, **keys)
    assert flow["No dialysis before it"] == 2
    assert table["label_28d"].to_pylist() == [1, 0]
