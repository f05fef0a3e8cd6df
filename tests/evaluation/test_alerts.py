from dataclasses import replace

import numpy as np
import pytest

from icuflow.evaluation.alerts import Alerts, LeadTime, build_alert_rates
from icuflow.evaluation.cell_matrix import LabelledSamples
from tests.evaluation.cases import make_held_out

NO_EVENT = np.nan
SAMPLES = np.array(
    [
        # stay, hour, hours to the event, label, flagged
        (0, 0, 26, 0, 1),  # This alert precedes the lookahead, so it is a false positive.
        (0, 6, 20, 0, 0),
        (0, 12, 14, 0, 1),  # This episode continues into the lookahead.
        (0, 18, 8, 1, 1),
        (0, 24, 2, 1, 1),
        (1, 6, NO_EVENT, 0, 1),  # This alert is new, since the row above belongs to another stay.
        (1, 12, NO_EVENT, 0, 1),
        (2, 6, 3, 1, 0),
        (3, 6, 5, 1, 1),
    ]
)


def test_alerts_are_counted_per_patient_day_and_lead_time_may_exceed_the_lookahead():
    stay, hour, hours_to_event, label, is_flagged = SAMPLES.T
    alerts = Alerts.from_flags(
        is_flagged == 1, replace(make_held_out(9), stay=stay, hour=hour, hours_to_event=hours_to_event, label=label)
    )
    samples = LabelledSamples.from_arrays(label, stay)
    original, resample = [1, 1, 1, 1], [2, 0, 1, 1]
    counts = np.array([original, resample], np.uint8).T.copy()
    rates = {name: values[0] for name, values in build_alert_rates(alerts, samples).compute_values(counts).items()}
    assert rates == pytest.approx(
        {"alerts_per_patient_day": 28 / 9, "new_alerts_per_patient_day": 16 / 9, "events_alerted": 2 / 3}
    )
    lead_times = {name: values.tolist() for name, values in LeadTime(alerts, samples).compute_values(counts).items()}
    assert lead_times == {"median_lead_hours": [15.5, 26], "median_episode_lead_hours": [9.5, 14]}


@pytest.mark.parametrize("seed", range(3))
def test_lead_times_equal_a_loop_over_the_stays_of_any_subset(seed):
    held_out, rng = make_held_out(seed=seed), np.random.default_rng(seed)
    has_score = rng.random(held_out.stay.size) < 0.8
    is_flagged, row_mask = has_score & (rng.random(has_score.size) < 0.7), has_score & (held_out.stay % 3 > 0)
    expected = []
    for stay in np.unique(held_out.stay[row_mask & is_flagged & (held_out.label == 1)]):
        rows = np.flatnonzero(held_out.stay == stay)
        start = rows[is_flagged[rows] & (held_out.label[rows] == 1)][0]
        while start > rows[0] and is_flagged[start - 1]:
            start -= 1
        expected.append(held_out.hours_to_event[[rows[is_flagged[rows]][0], start]])
    alerts = Alerts.from_flags(is_flagged, held_out, has_score)[row_mask]
    samples = LabelledSamples.from_arrays(held_out.label[row_mask], held_out.patient[row_mask])
    values = LeadTime(alerts, samples).compute_values(np.ones((samples.patient_count, 1), np.uint8))
    assert np.ravel([*values.values()]) == pytest.approx(np.median(expected, axis=0).round(1))
    assert values["median_lead_hours"] > 24


def test_one_sample_for_each_stay_gives_no_alert_rates():
    held_out = make_held_out(samples=1)
    assert Alerts.from_flags(held_out.label == 1, held_out) is None
