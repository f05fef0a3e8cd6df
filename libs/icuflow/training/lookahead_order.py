"""Find the lookaheads of a study whose labels are nested, so that their risks must not decrease."""

from collections.abc import Sequence
from itertools import pairwise

from icuflow.study.outcome import parse_horizon
from icuflow.study.study import Study
from icuflow.training.sample_summary import LabelCounts, StayAggregates

_MAX_CONTRADICTION_FRACTION = 0.01
"""Up to this fraction of a lookahead's positives may be negative at the next one, as errors in the records."""


def group_nested_lookaheads(study: Study, aggregates: StayAggregates) -> list[tuple[str, ...]]:
    """Partition the lookaheads of `study` into the groups whose risks are projected together, shortest first.

    A group ends where the labels in `aggregates` are not nested. That occurs before `stay` if the event can follow
    discharge, and in a user's table of labels.
    """
    lookaheads, counts = sorted(study.outcome.lookaheads, key=parse_horizon), aggregates.label_counts
    if not _requires_monotone_risks(study, aggregates):
        return [(lookahead,) for lookahead in lookaheads]
    groups = [[lookaheads[0]]]
    for shorter, longer in pairwise(lookaheads):
        if not _is_nested(counts[shorter], counts[longer]):
            groups.append([])
        groups[-1].append(longer)
    return [tuple(group) for group in groups]


def list_order_warnings(study: Study, aggregates: StayAggregates) -> Sequence[str]:
    """Return a warning for each two successive lookaheads of `study` whose labels in `aggregates` are not nested."""
    groups = group_nested_lookaheads(study, aggregates) if _requires_monotone_risks(study, aggregates) else []
    return [
        f"Some samples are positive at the lookahead {shorter[-1]} and negative at {longer[0]}, so `monotone_risks` "
        f"does not apply between them: a risk at {shorter[-1]} can exceed that at {longer[0]}."
        for shorter, longer in pairwise(groups)
    ]


def _requires_monotone_risks(study: Study, aggregates: StayAggregates) -> bool:
    """Return whether `study` enables the projection, and its lookaheads have no samples of their own."""
    label_count = sum(int((counts.positive + counts.negative).sum()) for counts in aggregates.label_counts.values())
    has_shared_samples = label_count > aggregates.stratum_counts.sum()
    return bool(study.monotone_risks and not study.samples.before_end and has_shared_samples)


def _is_nested(shorter: LabelCounts, longer: LabelCounts) -> bool:
    """Test a lower bound on the number of samples that are positive in `shorter` and negative in `longer`."""
    contradiction_count = (shorter.positive - longer.positive - longer.unknown).clip(0).sum()
    return bool(contradiction_count <= _MAX_CONTRADICTION_FRACTION * shorter.positive.sum())
