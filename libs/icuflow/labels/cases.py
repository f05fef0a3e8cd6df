"""The reasons for which a sample has the label 1, 0 or null."""

from enum import IntEnum

import numpy as np
import polars as pl

from icuflow.labels.interface import GivenLabels


class LabelCase(IntEnum):
    """One reason for a label, in the order in which reports list them."""

    EVENT = 0
    DEATH_EVENT = 1
    NEGATIVE = 2
    NEGATIVE_AT_DISCHARGE = 3
    NEGATIVE_AT_DEATH = 4
    CENSORED_AT_DISCHARGE = 5
    CENSORED_AT_DEATH = 6
    CENSORED_AT_TRANSFER = 7
    NOT_MEASURED = 8
    FOLLOW_UP_ENDED = 9
    PENDING = 10
    NOT_GIVEN = 11
    NO_SAMPLE = 12
    """The row is not a sample for this lookahead, and is not counted."""

    @property
    def label(self) -> int | None:
        """1, 0, or None if the label is unknown."""
        return 1 if self < LabelCase.NEGATIVE else 0 if self < LabelCase.CENSORED_AT_DISCHARGE else None

    @property
    def description(self) -> str:
        """The label and its reason, in words."""
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    LabelCase.EVENT: "positive: the event",
    LabelCase.DEATH_EVENT: "positive: death",
    LabelCase.NEGATIVE: "negative: no event",
    LabelCase.NEGATIVE_AT_DISCHARGE: "negative: discharged from the unit, and no event",
    LabelCase.NEGATIVE_AT_DEATH: "negative: died without the event",
    LabelCase.CENSORED_AT_DISCHARGE: "censored: discharged",
    LabelCase.CENSORED_AT_DEATH: "censored: died",
    LabelCase.CENSORED_AT_TRANSFER: "censored: transferred to another hospital",
    LabelCase.NOT_MEASURED: "censored: not measured throughout the lookahead",
    LabelCase.FOLLOW_UP_ENDED: "censored: follow-up ended, or only the event's date is known",
    LabelCase.PENDING: "censored: the lookahead passes the extract time",
    LabelCase.NOT_GIVEN: "censored: no label was given",
    LabelCase.NO_SAMPLE: "no sample",
}
CASE_LABELS = np.array([-1 if case.label is None else case.label for case in LabelCase], np.int8)
"""The label of each LabelCase, with -1 for null."""


def find_given_cases(labels: GivenLabels, stay: np.ndarray, time: np.ndarray) -> dict[str, np.ndarray]:
    """Return, by lookahead, the LabelCase that `labels` give to the samples at `stay` and `time`."""
    rows = (
        pl.DataFrame({"stay": labels.stay, "time": labels.time}).with_row_index().unique(["stay", "time"], keep="last")
    )
    matches = pl.DataFrame({"stay": stay, "time": time}).join(rows, ["stay", "time"], "left", maintain_order="left")
    indices = matches["index"].fill_null(len(labels.stay)).to_numpy()
    cases = np.array([LabelCase.NEGATIVE, LabelCase.EVENT, LabelCase.NOT_GIVEN], np.int8)
    return {
        lookahead: np.append(cases[values], np.int8(LabelCase.NO_SAMPLE))[indices]
        for lookahead, values in labels.values.items()
    }
