"""The size, the weights and the spread of a fold's sample."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.training.sample_scan import compute_priorities
from icuflow.training.sample_summary import LabelCounts, StayAggregates
from icuflow.training.sampling import RowLimit, SamplePlan, compute_strata, group_lookaheads

AUTOMATIC = RowLimit(1_000_000, is_automatic=True)


def make_aggregates(stay_count, hour_count, event_count, horizons):
    """Aggregate stays of equal length. The first `event_count` are positive in their last `horizons` hours."""
    positives = np.outer(np.arange(stay_count) < event_count, np.minimum(horizons, hour_count))
    strata = -np.diff(np.column_stack([np.full(stay_count, hour_count), positives[:, ::-1], 0 * positives[:, 0]]))
    labels = {
        f"{hours}h": LabelCounts(counts, hour_count - counts, 0 * counts)
        for hours, counts in zip(horizons, positives.T, strict=True)
    }
    return StayAggregates(np.full(stay_count, hour_count), labels, strata, None, None, None)


def plan_sample(aggregates, limit):
    stay_mask = np.ones(len(aggregates.sample_counts), bool)
    return SamplePlan.from_counts(aggregates, stay_mask, list(aggregates.label_counts), limit)


@settings(max_examples=40)
@given(
    event_count=st.integers(5, 295),
    horizons=st.lists(st.integers(1, 45), min_size=1, max_size=4, unique=True).map(sorted),
    max_rows=st.integers(100, 15_000),
    seed=st.integers(0, 99),
)
def test_sample_never_exceeds_max_rows_and_weights_restore_every_label_count(event_count, horizons, max_rows, seed):
    plan = plan_sample(make_aggregates(300, 40, event_count, horizons), RowLimit(max_rows))
    stays, hours = np.divmod(np.arange(300 * 40), 40)
    labels = np.column_stack([(stays < event_count) & (hours >= 40 - horizon) for horizon in horizons]).astype(float)
    strata, priorities = compute_strata(labels), compute_priorities(stays, hours, seed)
    is_candidate = priorities < plan.upper_fractions[strata]

    weights = plan.compute_weights(strata[is_candidate], priorities[is_candidate])

    assert np.count_nonzero(weights) == plan.row_count == min(max_rows, len(stays))
    assert weights @ labels[is_candidate] == pytest.approx(labels.sum(axis=0), rel=1e-5)
    assert weights.sum() == pytest.approx(len(stays), rel=1e-5)
    assert np.count_nonzero(priorities < plan.lower_fractions[strata]) <= max_rows


@pytest.mark.parametrize(
    ("stay_count", "hour_count", "event_count", "horizon", "sample_counts"),
    [
        (500, 100, 50, 24, [48_800, 1_200]),  # too small to be worth sampling
        (200_000, 1, 20_000, 1, [180_000, 20_000]),  # one sample for each stay
        (30_000, 40, 2_200, 10, [66_000, 22_000]),  # all positives
        (90_000, 100, 9_000, 72, [180_000, 60_000]),  # positives are thinned too
    ],
)
def test_automatic_size_follows_the_stays(stay_count, hour_count, event_count, horizon, sample_counts):
    plan = plan_sample(make_aggregates(stay_count, hour_count, event_count, [horizon]), AUTOMATIC)
    assert plan.sample_counts.tolist() == sample_counts


def test_sampled_hours_are_spread_evenly_over_each_stay():
    stays, hours = np.divmod(np.arange(200 * 100), 100)
    is_sampled = (compute_priorities(stays, 6.0 * hours, seed=0, interval_hours=6) < 0.1).reshape(200, 100)
    assert set(is_sampled.sum(axis=1)) <= set(range(8, 13))
    assert not (is_sampled[:, 1:] & is_sampled[:, :-1]).any()
    assert is_sampled.mean(axis=0) == pytest.approx(0.1, abs=0.07)


def test_lookaheads_that_label_different_rows_get_separate_samples():
    aggregates = make_aggregates(100, 10, 20, [2, 4])
    assert group_lookaheads(aggregates) == [("2h", "4h")]
    aggregates.label_counts["4h"].negative[:] //= 2
    assert group_lookaheads(aggregates) == [("2h",), ("4h",)]
