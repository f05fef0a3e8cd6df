"""The learning curve of recalibration: a held-out site's calibration after a refit on some of its own patients.

A plan selects a bounded, seeded subset of the patients, so the work does not grow with the test set.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icuflow.evaluation.cell_matrix import LabelledSamples
from icuflow.evaluation.groups import StayGroup
from icuflow.evaluation.inputs import BoolArray, FloatArray, HeldOutStays, IntArray
from icuflow.evaluation.results import Results, Row
from icuflow.evaluation.sum_metrics import build_calibration_intercept, build_calibration_slope, to_log_odds
from icuflow.models.calibration import fit_calibrator
from icuflow.models.data import CalibrationData
from icuflow.models.weights import compute_metric_weights
from icuflow.study.models import Weights
from icuflow.thread_limits import limit_native_threads

EVENT_COUNTS = (10, 25, 50, 100)
"""The numbers of patients with the event on which a calibrator is fitted."""
MIN_TEST_PATIENT_COUNT = 20
"""The patients of each label that must remain for testing. So must half as many events as the fit has."""
CURVE_METRICS = ("intercept_error", "slope_error", "brier_ratio")

_MAX_SITE_COUNT = 8
_MAX_EVENT_PATIENT_COUNT = 300
_MAX_OTHER_PATIENT_COUNT = 2400
_MAX_ROWS_PER_PATIENT_AND_LABEL = 4
_MIN_SPLIT_COUNT, _MAX_SPLIT_COUNT, _MAX_TOTAL_SPLIT_COUNT = 3, 20, 80
_RESAMPLES_PER_SPLIT = 50


@dataclass(frozen=True)
class SitePatients:
    """The selected patients of one held-out site."""

    name: str
    stays: IntArray
    """The codes of their stays, in ascending order."""
    stay_patients: IntArray
    """The patient index of each of `stays`. The indices below `event_count` are the patients with the event."""
    event_count: int
    other_count: int
    other_weight: float
    """The weight of a patient without the event, which restores the site's event rate."""


@dataclass(frozen=True)
class CurveSamples:
    """Labelled samples of one model, sorted by stay and hour."""

    stay: IntArray
    label: IntArray
    risk: FloatArray
    raw: FloatArray
    """The probability before calibration."""


@dataclass(frozen=True)
class RecalibrationPlan:
    """The patients and the settings of one model's learning curves in one test set and lookahead."""

    test_set: str
    lookahead: str
    model: str
    sites: Sequence[SitePatients]
    method: str
    weights: Weights
    resample_count: int
    """The study's number of bootstrap resamples, with which the number of splits scales."""
    seed: int

    @property
    def stays(self) -> IntArray:
        """The codes of the stays whose samples `evaluate_samples` needs."""
        return np.concatenate([site.stays for site in self.sites])

    def evaluate_samples(self, samples: CurveSamples) -> Results:
        """Return the table `recalibration_curve` from `samples`, which include all labelled samples of `stays`."""
        with limit_native_threads():  # The vectors are short, and BLAS threads would only compete with other tasks.
            scores = {site.name: self._score_site(site, samples) for site in self.sites}
        rows: list[Row] = []
        for count in EVENT_COUNTS:
            if site_scores := [values[count] for values in scores.values() if count in values]:
                key = {"grouping": "all", "group": "all", "events": count, "sites": len(site_scores)}
                rows += (key | row for row in _summarize_splits(np.concatenate(site_scores)))
        for name, values in scores.items():
            for count, split_scores in values.items():
                key = {"grouping": "site", "group": name, "events": count, "sites": 1}
                rows += (key | row for row in _summarize_splits(split_scores))
        shared_columns = {"test_set": self.test_set, "lookahead": self.lookahead, "predictor": self.model}
        return Results.from_rows(shared_columns, recalibration_curve=rows)

    def _score_site(self, site: SitePatients, samples: CurveSamples) -> dict[int, FloatArray]:
        """Return, by event count, an array of splits × (before, after) × (intercept error, slope error, Brier score).

        The counts of a split have nested calibration sets and the same test patients, so they are comparable.
        """
        rng, rows = np.random.default_rng(self.seed), np.flatnonzero(np.isin(samples.stay, site.stays))
        patient = site.stay_patients[np.searchsorted(site.stays, samples.stay[rows])]
        kept, weight = _thin_rows(patient, samples.label[rows], rng)
        rows, patient = rows[kept], patient[kept]
        label, risk, raw = samples.label[rows], samples.risk[rows], samples.raw[rows]
        patient_weight = np.where(patient < site.event_count, 1, site.other_weight)
        metric_weight = compute_metric_weights(self.weights, label, patient, weight) * patient_weight
        log_odds, fit_weight = to_log_odds(raw), weight * patient_weight
        scores: dict[int, list[FloatArray]] = {count: [] for count in _list_event_counts(site.event_count)}
        split_count = min(self.resample_count // _RESAMPLES_PER_SPLIT, _MAX_TOTAL_SPLIT_COUNT // len(self.sites))
        for _ in range(np.clip(split_count, _MIN_SPLIT_COUNT, _MAX_SPLIT_COUNT)):
            ranks = _draw_patient_ranks(site, rng)[patient]
            is_test = ranks >= max(scores)
            test = LabelledSamples.from_arrays(label[is_test], patient[is_test], metric_weight[is_test])
            before = _score_risks(risk[is_test], test)
            for count, split_scores in scores.items():
                fit_rows = ranks < count
                data = CalibrationData(raw[fit_rows], label[fit_rows], patient[fit_rows], fit_weight[fit_rows])
                calibrator = fit_calibrator(self.method, log_odds[fit_rows], data)
                split_scores.append(np.array([before, _score_risks(calibrator.compute_risk(log_odds[is_test]), test)]))
        return {count: np.array(split_scores) for count, split_scores in scores.items()}


def select_site_patients(stays: HeldOutStays, groups: Sequence[StayGroup], seed: int) -> list[SitePatients]:
    """Return patients of `stays`, drawn with `seed`, for those of the site `groups` that have the most events.

    A site is omitted if it has too few patients for the smallest count, or if its counts are masked.
    """
    groups = [
        group
        for group in groups
        if _list_event_counts(group.counts.event_count)
        and group.negative_patient_count >= EVENT_COUNTS[0] + MIN_TEST_PATIENT_COUNT
        and not group.is_event_count_masked
    ]
    names = {group.name for group in sorted(groups, key=lambda group: -group.counts.event_count)[:_MAX_SITE_COUNT]}
    return [_draw_patients(stays, group, np.random.default_rng(seed)) for group in groups if group.name in names]


def _list_event_counts(event_count: int) -> list[int]:
    """Return the `EVENT_COUNTS` that leave enough of a site's `event_count` patients with the event for testing."""
    return [count for count in EVENT_COUNTS if event_count - count >= max(MIN_TEST_PATIENT_COUNT, count // 2)]


def _draw_patients(stays: HeldOutStays, group: StayGroup, rng: np.random.Generator) -> SitePatients:
    indices = np.searchsorted(stays.stay, group.stays)
    _, patients = np.unique(stays.patient[indices], return_inverse=True)
    has_event: BoolArray = np.bincount(patients, stays.positive_count[indices]) > 0
    events, others = rng.permutation(np.flatnonzero(has_event)), rng.permutation(np.flatnonzero(~has_event))
    event_count = min(events.size, _MAX_EVENT_PATIENT_COUNT)
    proportional_count = others.size * event_count / events.size
    other_count = min(int(np.ceil(proportional_count)), _MAX_OTHER_PATIENT_COUNT)
    new_indices = np.full(has_event.size, -1, np.int32)
    new_indices[np.concatenate([events[:event_count], others[:other_count]])] = np.arange(event_count + other_count)
    stay_patients, other_weight = new_indices[patients], proportional_count / max(other_count, 1)
    is_selected = stay_patients >= 0
    return SitePatients(
        group.name, group.stays[is_selected], stay_patients[is_selected], event_count, other_count, other_weight
    )


def _draw_patient_ranks(site: SitePatients, rng: np.random.Generator) -> IntArray:
    """Return for each patient the number of patients with the event who precede them in a random order.

    The ranks below n are the patients up to the nth event. A stratified split would leak the site's exact event rate.
    """
    positions = rng.permutation(site.event_count + site.other_count)
    return np.searchsorted(np.sort(positions[: site.event_count]), positions)


def _thin_rows(patient: IntArray, label: IntArray, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """Return the indices of a systematic sample of each `patient`'s rows of each `label`, and their weights."""
    cells = 2 * patient.astype(np.int64) + label
    sizes = np.bincount(cells)
    kept_sizes = np.minimum(sizes, _MAX_ROWS_PER_PATIENT_AND_LABEL)
    kept_cells = np.arange(sizes.size).repeat(kept_sizes)
    steps = sizes[kept_cells] / kept_sizes[kept_cells]
    positions = np.arange(kept_cells.size) - (kept_sizes.cumsum() - kept_sizes)[kept_cells]
    offsets = ((positions + rng.random(sizes.size)[kept_cells]) * steps).astype(np.int64)
    return np.argsort(cells, kind="stable")[(sizes.cumsum() - sizes)[kept_cells] + offsets], steps


def _score_risks(risk: FloatArray, samples: LabelledSamples) -> FloatArray:
    """Return the absolute errors of the calibration intercept and slope of `risk`, and its Brier score."""
    counts = np.ones((samples.patient_count, 1), np.uint8)
    with np.errstate(all="ignore"):  # The test patients may have no finite fit.
        (intercept,) = build_calibration_intercept(risk, samples).compute_values(counts)["calibration_intercept"]
        (slope,) = build_calibration_slope(risk, samples).compute_values(counts)["calibration_slope"]
    return np.array([abs(intercept), abs(slope - 1), np.average((risk - samples.label) ** 2, weights=samples.weight)])


def _summarize_splits(scores: FloatArray) -> Iterator[Row]:
    """Yield a row for each of `CURVE_METRICS`: the median of `scores` before and after, and the 80% range after."""
    scores = scores.copy()
    with np.errstate(all="ignore"):
        scores[:, :, 2] = scores[:, :, 2] / scores[:, :1, 2]
    for metric, values in zip(CURVE_METRICS, np.moveaxis(scores, 2, 0), strict=True):
        before, after = values[np.isfinite(values).all(axis=1)].T
        if after.size:
            low, estimate, high = np.quantile(after, [0.1, 0.5, 0.9]).tolist()
            yield {"metric": metric, "before": float(np.median(before)), "estimate": estimate, "low": low, "high": high}
