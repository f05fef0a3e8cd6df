import numpy as np
import pytest

from icuflow.training.lookahead_order import group_nested_lookaheads, list_order_warnings
from icuflow.training.sample_summary import LabelCounts, StayAggregates
from tests.builders import make_study

LOOKAHEADS = ["stay", "2d", "6h"]
TOGETHER, SEPARATE = [("6h", "2d", "stay")], [("6h",), ("2d",), ("stay",)]


def aggregate_labels(rows):
    """Give each of `rows` a stay. A row has the labels at 6h, 2d and stay, with ? for unknown."""
    labels = np.array([list(row) for row in rows])
    counts = {
        lookahead: LabelCounts(*((column == label).astype(int) for label in "10?"))
        for lookahead, column in zip(LOOKAHEADS[::-1], labels.T, strict=True)
    }
    strata = np.eye(4, dtype=int)[(labels == "1").sum(axis=1)]
    return StayAggregates(np.ones(len(rows)), counts, strata, None, None, None)


@pytest.mark.parametrize(
    ("rows", "keys", "expected_groups", "warning_count"),
    [
        (["000", "001", "011", "111"], {}, TOGETHER, 0),
        (["0??", "1??", "00?", "111"], {}, TOGETHER, 0),
        (["111"] * 100 + ["110"], {}, TOGETHER, 0),
        (["000", "010", "111"], {}, [("6h", "2d"), ("stay",)], 1),
        (["100", "010", "001"], {}, SEPARATE, 2),
        (["1??", "?0?", "??1"], {}, SEPARATE, 0),
        (["000", "010", "111"], {"monotone_risks": False}, SEPARATE, 0),
    ],
)
def test_only_lookaheads_with_shared_samples_and_nested_labels_are_grouped(rows, keys, expected_groups, warning_count):
    study, aggregates = make_study(outcome={"lookaheads": LOOKAHEADS}, **keys), aggregate_labels(rows)
    assert group_nested_lookaheads(study, aggregates) == expected_groups
    assert len(list_order_warnings(study, aggregates)) == warning_count


def test_samples_before_the_end_are_exempt():
    study = make_study(outcome={"lookaheads": ["6h", "2d"]}, samples={"before_end": True})
    assert group_nested_lookaheads(study, aggregate_labels(["000", "111"])) == [("6h",), ("2d",)]
