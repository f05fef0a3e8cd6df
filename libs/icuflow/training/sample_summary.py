"""Aggregate the samples of a feature table by stay, in tasks. The driver holds no value for each sample."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from icuflow.study.outcome import get_label_column
from icuflow.training.sample_scan import SampleBatch, SampleTable

_VALUES_PER_SAMPLE = 16
"""What a scan of the labels costs for each sample, in feature cells. It selects the executor."""


@dataclass(frozen=True)
class LabelCounts:
    """The number of samples of each stay with each label, for one sample set and lookahead."""

    positive: np.ndarray
    negative: np.ndarray
    unknown: np.ndarray


@dataclass(frozen=True)
class StayAggregates:
    """Aggregates of the samples of one sample set. Each array has one entry per stay index."""

    sample_counts: np.ndarray
    label_counts: Mapping[str, LabelCounts]
    """By lookahead."""
    stratum_counts: np.ndarray
    """Column N counts the labelled samples that are positive at exactly N lookaheads."""
    is_any_labelled: np.ndarray
    """Whether any sample has a label at any lookahead."""
    is_last_labelled: np.ndarray
    """Whether the last sample has a label at any lookahead."""
    first_hours: np.ndarray
    """The hour of the first sample; NaN if there is none."""

    @classmethod
    def from_summary(cls, summary: pl.DataFrame, stay_count: int, lookaheads: Sequence[str]) -> Self:
        """Scatter `summary`, in the format of `summarize_stays`, over `stay_count` stays by its column `stay`."""

        def scatter_column(name: str, default: float = 0) -> np.ndarray:
            values = summary[name].to_numpy()
            column = np.full(stay_count, default, values.dtype)
            column[summary["stay"].to_numpy()] = values
            return column

        sample_counts, label_counts = scatter_column("sample_count"), {}
        for index, lookahead in enumerate(lookaheads):
            positive, labelled = scatter_column(f"positive_{index}"), scatter_column(f"labelled_{index}")
            label_counts[lookahead] = LabelCounts(positive, labelled - positive, sample_counts - labelled)
        return cls(
            sample_counts,
            label_counts,
            stratum_counts=np.column_stack(
                [scatter_column(f"stratum_{count}") for count in range(len(lookaheads) + 1)]
            ),
            is_any_labelled=scatter_column("label_count") > 0,
            is_last_labelled=scatter_column("is_last_labelled"),
            first_hours=scatter_column("first_hour", np.nan),
        )

    @property
    def row_count(self) -> int:
        return int(self.sample_counts.sum())


def summarize_stays(table: SampleTable, row_count: int, lookaheads: Sequence[str]) -> pl.DataFrame:
    """Return one row for each stay of `table`, which has `row_count` rows.

    Returns:
        `stay`, `sample_count`, `label_count` (over all lookaheads), `had_event`, `first_hour`, `is_last_labelled`,
        `positive_N` and `labelled_N` for the index N of each of `lookaheads`, and `stratum_N`.
    """
    labels = [get_label_column(lookahead) for lookahead in lookaheads]
    job = table.scan(["hours_to_event", *labels], table.lake.select_executor(row_count * _VALUES_PER_SAMPLE))
    with table.lake.translate_scan_errors(table.table):
        summaries = job.flat_map(partial(_summarize_batch, labels)).collect()
    return _merge_summaries(pl.concat(summaries))


def _summarize_batch(labels: Sequence[str], batch: SampleBatch) -> Iterator[pl.DataFrame]:
    label_count = pl.sum_horizontal(pl.col(labels).is_not_null()).cast(pl.Int64)
    counts = {
        f"{kind}_{index}": condition.cast(pl.Int64)
        for index, label in enumerate(labels)
        for kind, condition in (("positive", pl.col(label).eq_missing(1)), ("labelled", pl.col(label).is_not_null()))
    }
    stratum = pl.when(label_count > 0).then(pl.sum_horizontal(pl.col(labels).eq_missing(1)))
    counts |= {f"stratum_{count}": stratum.eq_missing(count).cast(pl.Int64) for count in range(len(labels) + 1)}
    samples = pl.DataFrame(batch.rows).select(
        stay=batch.stays,
        sample_count=pl.lit(1, pl.Int64),
        label_count=label_count,
        # An undated death has a label and no time.
        had_event=pl.any_horizontal(pl.col("hours_to_event").is_not_null(), pl.col(labels).eq_missing(1)),
        first_hour="hour",
        last_hour="hour",
        is_last_labelled=label_count > 0,
        **counts,
    )
    yield _merge_summaries(samples)


def _merge_summaries(summaries: pl.DataFrame) -> pl.DataFrame:
    is_last = pl.col("last_hour") == pl.col("last_hour").max().over("stay")
    return (
        summaries.with_columns(pl.col("is_last_labelled") & is_last)
        .group_by("stay")
        .agg(
            pl.col("sample_count", "label_count", "^(positive|labelled|stratum)_.*$").sum(),
            pl.col("had_event", "is_last_labelled").any(),
            pl.col("first_hour").min(),
            pl.col("last_hour").max(),
        )
    )
