"""Alert metrics at a threshold: the alert rate, the share of events alerted and the lead time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from icuflow.evaluation.bootstrap import BootstrapStatistic, MetricValues, ResampleCounts
from icuflow.evaluation.cell_matrix import LabelledSamples, iter_blocks
from icuflow.evaluation.inputs import BoolArray, FloatArray, HeldOutSamples, IntArray, find_run_starts
from icuflow.evaluation.sum_metrics import SumMetrics

LEAD_METRICS = ("median_lead_hours", "median_episode_lead_hours")
"""The time to the event from the stay's first alert, and from the start of the episode of consecutive alerts that
contains its first true alert. Either may exceed the lookahead."""


@dataclass(frozen=True)
class Alerts:
    """The alerts of one predictor, which are counted without sample weights."""

    is_raised: BoolArray
    """This and the next two arrays have an entry for each sample."""
    is_new: BoolArray
    """True if the sample raises an alert and the stay's previous sample did not."""
    marks_event: BoolArray
    """True at one sample of each stay with the event, even if no sample lies within the lookahead before the event."""
    lead_hours: FloatArray
    """A row for each of those stays, with a column for each of `LEAD_METRICS`. NaN unless a positive sample alerts."""
    sample_days: float
    """The duration that one sample represents."""

    @classmethod
    def from_flags(
        cls, is_flagged: BoolArray, held_out: HeldOutSamples, has_score: BoolArray | bool = True
    ) -> Self | None:
        """Return the alerts that `is_flagged` raises in `held_out`, or None if no stay has more than one sample.

        A stay's event counts only if one of its samples is in `has_score`.
        """
        stay, is_positive = held_out.stay, held_out.label == 1
        has_previous = np.concatenate([[False], stay[1:] == stay[:-1]])
        if not has_previous.any():
            return None
        spacing_hours = _compute_median_spacing(held_out.hour, has_previous)
        is_new = is_flagged & ~(has_previous & np.roll(is_flagged, 1))
        event_rows = _find_first_rows((is_positive | ~np.isnan(held_out.hours_to_event)) & has_score, stay)
        true_alert_rows, episode_starts = _find_first_rows(is_flagged & is_positive, stay), np.flatnonzero(is_new)
        first_episodes = stay[episode_starts].searchsorted(stay[true_alert_rows])
        true_episodes = episode_starts.searchsorted(true_alert_rows, "right") - 1
        start_rows = episode_starts[np.column_stack([first_episodes, true_episodes])]
        lead_hours = np.full((event_rows.size, len(LEAD_METRICS)), np.nan)
        lead_hours[stay[event_rows].searchsorted(stay[true_alert_rows])] = held_out.hours_to_event[start_rows]
        marks_event = np.zeros(stay.size, bool)
        marks_event[event_rows] = True
        return cls(is_flagged, is_new, marks_event, lead_hours, spacing_hours / 24)

    def __getitem__(self, row_mask: BoolArray) -> Self:
        flags = {name: getattr(self, name)[row_mask] for name in ("is_raised", "is_new", "marks_event")}
        return replace(self, **flags, lead_hours=self.lead_hours[row_mask[self.marks_event]])

    def mark_alerted_events(self) -> BoolArray:
        """Return `marks_event` without the stays that have no lead time."""
        row_mask = self.marks_event.copy()
        row_mask[self.marks_event] = ~np.isnan(self.lead_hours[:, 0])
        return row_mask


def _compute_median_spacing(hour: FloatArray, has_previous: BoolArray) -> float:
    """Return the median time since the previous sample, over the rows in `has_previous`."""
    histograms = []
    for block in iter_blocks(hour.size - 1):
        spacings = np.subtract(hour[1:][block], hour[:-1][block], dtype=np.float64)
        histograms.append(np.unique(spacings[has_previous[1:][block]], return_counts=True))
    spacings, counts = map(np.concatenate, zip(*histograms, strict=True))
    order = np.argsort(spacings)
    ranks = counts[order].cumsum()
    return float(spacings[order[ranks.searchsorted([(ranks[-1] - 1) // 2, ranks[-1] // 2], "right")]].mean())


def _find_first_rows(row_mask: BoolArray, stay: IntArray) -> IntArray:
    return np.flatnonzero(row_mask)[find_run_starts(stay[row_mask])]


def build_alert_rates(alerts: Alerts, samples: LabelledSamples) -> SumMetrics:
    """Return the statistic of the `alerts` per patient day and the share of events alerted, over `samples`."""
    is_sample = np.ones(samples.label.size, bool)
    terms = [alerts.is_raised, alerts.is_new, is_sample, alerts.mark_alerted_events(), alerts.marks_event]
    return SumMetrics(samples, terms, partial(_compute_alert_rates, alerts.sample_days))


def _compute_alert_rates(sample_days: float, *sums: FloatArray) -> MetricValues:
    alert_count, new_alert_count, sample_count, alerted_event_count, event_count = sums
    day_count = sample_count * sample_days
    return {
        "alerts_per_patient_day": alert_count / day_count,
        "new_alerts_per_patient_day": new_alert_count / day_count,
        "events_alerted": alerted_event_count / event_count,
    }


class LeadTime(BootstrapStatistic):
    """The `LEAD_METRICS` of the events that have a true alert, rounded to a tenth of an hour."""

    def __init__(self, alerts: Alerts, samples: LabelledSamples) -> None:
        is_alerted = ~np.isnan(alerts.lead_hours[:, 0])
        hours, patient = alerts.lead_hours[is_alerted], samples.patient[alerts.marks_event][is_alerted]
        order = np.argsort(hours, axis=0, kind="stable")
        self.hours, self.patients = np.take_along_axis(hours, order, axis=0).T, patient[order].T

    def compute_values(self, counts: ResampleCounts) -> MetricValues:
        columns = zip(LEAD_METRICS, self.hours, self.patients, strict=True)
        return {metric: _compute_medians(hours, counts[patient]) for metric, hours, patient in columns}


def _compute_medians(hours: FloatArray, counts: ResampleCounts) -> FloatArray:
    """Return the median of the sorted `hours` for each column of `counts`, which has their multiplicities."""
    if not hours.size:
        return np.full(counts.shape[1], np.nan)
    ranks = counts.cumsum(axis=0, dtype=np.int32)
    midpoint = ranks[-1] / 2
    median = (hours[(ranks >= midpoint).argmax(axis=0)] + hours[(ranks > midpoint).argmax(axis=0)]) / 2
    return np.where(midpoint > 0, median.round(1), np.nan)
