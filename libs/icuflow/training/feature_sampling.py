"""Draw a bounded random sample of feature rows in tasks, which does not depend on how the rows are stored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from icuflow.evaluation.inputs import FeatureSample
from icuflow.execution.executor import BlobGroup
from icuflow.features.specs import FeatureSpec
from icuflow.study.outcome import get_label_column
from icuflow.training.column_shuffle import decode_sources, encode_columns
from icuflow.training.sample_scan import SampleBatch, compute_priorities

_SURPLUS_FACTOR, _SURPLUS_ROW_COUNT = 1.2, 100
"""Tasks select more rows than needed, since their number is random. The surplus is dropped after the shuffle."""


@dataclass(frozen=True)
class FeatureSampler:
    """Selects the `max_row_count` rows with the lowest priority among `total_row_count` eligible ones."""

    lookahead: str
    specs: tuple[FeatureSpec, ...]
    max_row_count: int
    total_row_count: int
    seed: int
    patients: np.ndarray
    """The dense patient index of each stay."""
    sites: pl.Series
    """The site of each stay."""

    def encode_batch(self, batch: SampleBatch, is_eligible: np.ndarray) -> Iterator[bytes]:
        """Yield the selected rows of `batch`, which has the label and `specs`, as a blob for a shuffle."""
        share = (_SURPLUS_FACTOR * self.max_row_count + _SURPLUS_ROW_COUNT) / self.total_row_count
        if len(batch := batch.select_rows(is_eligible & (batch.compute_priorities(self.seed) < share))):
            labels = batch.rows[get_label_column(self.lookahead)].fill_null(-1).to_numpy()
            values = batch.to_matrix([spec.name for spec in self.specs])
            yield encode_columns(None, {"stay": batch.stays, "hour": batch.hours, "label": labels, "values": values})

    def decode_sample(self, group: BlobGroup) -> FeatureSample:
        """Return the sample from all blobs of `encode_batch`, sorted by stay and hour. An unknown label is -1."""
        columns = decode_sources(group)[None]
        stays = columns["stay"]
        priorities = compute_priorities(stays, columns["hour"], self.seed)
        indices = np.sort(np.argsort(priorities, kind="stable")[: self.max_row_count])
        values, labels, stays = columns["values"][indices], columns["label"][indices], stays[indices]
        return FeatureSample(self.lookahead, values, self.specs, labels, self.patients[stays], self.sites.gather(stays))
