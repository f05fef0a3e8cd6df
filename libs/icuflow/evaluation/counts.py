"""The `flow` and `quality` tables: counts of excluded stays and dropped rows, with small counts masked."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from icuflow.evaluation.masking import is_small, mask_complements
from icuflow.evaluation.results import Results
from icuflow.ingest.quality import TIMELINES_TABLE
from icuflow.labels.cases import LabelCase
from icuflow.study.evaluation import Evaluation

LABEL_TOPIC_PREFIX = "labels, lookahead "
"""Marks the rows of the `quality` table that count samples by the reason for their label."""


def summarize_cohort_flow(
    steps: Sequence[tuple[str, int]],
    settings: Evaluation,
    test_set: str = "internal",
    labelled_count: int | None = None,
) -> Results:
    """Return the `flow` table of `test_set`, masked by `settings.mask_below`.

    `steps` holds each criterion's name and the number of stays that remain after it, starting with all stays.
    Subtraction would reveal a masked number of removed stays, so each total above it is estimated from the unmasked
    numbers. `labelled_count` is a further total that another table shows, after a masked removal.
    """
    mask_below = settings.mask_below
    totals = np.array([count for _, count in steps] + ([] if labelled_count is None else [labelled_count]))
    removals = -np.diff(totals, prepend=totals[:1])
    is_total_masked = is_small(totals, mask_below)
    is_removal_masked = is_small(removals, mask_below) | (is_total_masked & (removals > 0))
    rows = []
    for index, (step, count) in enumerate(steps):
        masked_removals = removals[(np.arange(totals.size) > index) & ~is_total_masked & is_removal_masked]
        is_rounded = bool(masked_removals.size) and not is_total_masked[index]
        if is_rounded:
            count = round((count - masked_removals.sum()) / mask_below + masked_removals.size / 2) * mask_below
        removed_count = None if is_removal_masked[index] else int(removals[index])
        remaining_count = None if is_total_masked[index] else int(count)
        rows.append({"step": step, "removed": removed_count, "left": remaining_count, "rounded": is_rounded})
    return Results.from_rows({"test_set": test_set}, flow=rows)


def summarize_label_cases(
    counts: Mapping[tuple[str, LabelCase], int], lookaheads: Sequence[str], settings: Evaluation
) -> Results:
    """Return rows of the `quality` table with `counts`, the number of samples by lookahead and case.

    Other tables give the total of each label, so a count below `settings.mask_below` is masked together with another
    of its label. A small total masks the counts from which it could be derived.
    """
    mask_below, rows = settings.mask_below, []
    groups = {
        (lookahead, label): [case for case in LabelCase if case.label == label and (lookahead, case) in counts]
        for lookahead in lookaheads
        for label in (1, 0, None)
    }
    totals = {key: sum(counts[key[0], case] for case in cases) for key, cases in groups.items()}
    for (lookahead, label), cases in groups.items():
        related_keys = [(name, None) for name in lookaheads] if label is None else [(lookahead, 1), (lookahead, 0)]
        values = np.array([counts[lookahead, case] for case in cases], np.int64)
        is_masked = mask_complements(is_small(values, mask_below), values, mask_below)
        is_masked |= is_small([totals[key] for key in related_keys], mask_below).any()
        rows += [
            {"topic": LABEL_TOPIC_PREFIX + lookahead, "item": case.description, "count": None if masked else int(value)}
            for case, value, masked in zip(cases, values, is_masked, strict=True)
        ]
    return Results.from_rows(quality=rows)


def summarize_data_quality(
    counts: Iterable[tuple[str, str, int]], settings: Evaluation, mask_together: bool = False
) -> Results:
    """Return the `quality` table of `counts`, which are tuples such as ("events", "dropped: out of range", 12).

    Counts below `settings.mask_below` are masked. In each topic, read + added = kept + dropped, so a total is masked
    together with any of its terms. With `mask_together`, one masked count masks all of them.
    """
    counts = list(counts)
    small_keys = {(topic, item) for topic, item, count in counts if is_small(count, settings.mask_below)}
    masked_keys = {(topic, item) for topic, item, _ in counts} if small_keys and mask_together else set(small_keys)
    for topic, item in small_keys:
        if item.startswith(("added", "kept", "dropped")):
            # The number of rows that the timelines read is the sum of the rows that the other tables kept.
            masked_keys.add((topic, "kept" if topic == TIMELINES_TABLE and item != "kept" else "read"))
        if item == "kept":
            masked_keys |= {(TIMELINES_TABLE, "read"), (TIMELINES_TABLE, "kept")}
    rows = (
        {"topic": topic, "item": item, "count": None if (topic, item) in masked_keys else int(count)}
        for topic, item, count in counts
    )
    return Results.from_rows(quality=rows)
