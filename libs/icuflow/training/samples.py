"""The driver's index of a study's stays, with per-stay aggregates of their samples. Only tasks read the samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.cleaning.timestamps import convert_to_local
from icuflow.errors import IcuflowError
from icuflow.execution.executor import Executor, Job
from icuflow.execution.spark_executor import SparkExecutor
from icuflow.features.materialization import FeatureTable
from icuflow.lake.identity import link_lakes
from icuflow.lake.lake import Lake
from icuflow.models.patient_splits import hash_patient_ids
from icuflow.training.jobs import EXTERNAL
from icuflow.training.sample_scan import SampleBatch, SampleTable, StayLookup
from icuflow.training.sample_summary import StayAggregates, summarize_stays


@dataclass(frozen=True)
class CohortSource:
    """The stays and feature tables of one cohort of one lake."""

    lake: Lake
    lake_index: int
    """The lake's index in the study."""
    stays: pl.DataFrame
    """All stays of the lake, not only the cohort's: any of them can link a patient to another lake."""
    tables: Mapping[str, FeatureTable]
    """The table of each sample set that the cohort contributes to."""


@dataclass(frozen=True)
class StayIndex:
    """A study's stays, in an order that does not depend on storage. Each array has one entry per row of `stays`."""

    stays: pl.DataFrame
    """stay_id, patient_id, site, and the attributes that the study names."""
    patients: np.ndarray
    """Hashes of the patient keys from `link_lakes`."""
    had_event: np.ndarray
    external: np.ndarray
    """The mask of the stays that are reserved for external validation."""

    def __len__(self) -> int:
        return self.stays.height

    @cached_property
    def patient_indices(self) -> np.ndarray:
        """Each stay's patient, as a dense index from 0."""
        return np.unique(self.patients, return_inverse=True)[1].astype(np.int32)

    def expand_to_patients(self, stay_mask: np.ndarray) -> np.ndarray:
        """Return the mask of all stays whose patient has a stay in `stay_mask`."""
        return np.isin(self.patients, self.patients[stay_mask])

    def count_patients(self, stay_mask: np.ndarray) -> int:
        """Return the number of distinct patients with a stay in `stay_mask`."""
        return len(np.unique(self.patients[stay_mask]))


@dataclass(frozen=True)
class SampleSet(StayAggregates):
    """The internal, external or rolling samples of a study."""

    tables: Sequence[SampleTable]
    """One for each cohort that contributes to the set."""

    @property
    def spill_directory(self) -> Path | None:
        """The directory to which a shuffle of these samples on threads spills: the first lake's, if it is local."""
        root = self.tables[0].lake.store.root
        return root if isinstance(root, Path) else None

    def scan(self, columns: Sequence[str], executor: Executor) -> list[Job[SampleBatch]]:
        """Return a job of `executor` for each of `tables`, which yields its samples with `columns`."""
        return [table.scan(columns, executor) for table in self.tables]

    @contextmanager
    def translate_damage(self) -> Iterator[None]:
        """Return a context that raises DamagedLakeError where a job of `scan` cannot read its table."""
        with ExitStack() as stack:
            for table in self.tables:
                stack.enter_context(table.lake.translate_scan_errors(table.table))
            yield


@dataclass(frozen=True)
class StudySamples:
    """The stays and sample sets of all of a study's cohorts."""

    stay_index: StayIndex
    sets: Mapping[str, SampleSet]
    overlap_patient_count: int
    """The number of patients in both the internal and the external cohort. They are excluded from both."""
    duplicate_stay_count: int
    """The number of stays that are excluded as copies of a stay in another pooled lake."""
    lake_indices: np.ndarray
    """The lake index of each stay of `stay_index`."""
    linked_stays: pl.DataFrame
    """All stays of all lakes, as `link_lakes` returns them."""

    def select_executor(self, value_count: int) -> Executor:
        """Return an executor that can read every lake, for a job that reads about `value_count` feature cells."""
        lakes = [table.lake for sample_set in self.sets.values() for table in sample_set.tables]
        executors = [lake.select_executor(value_count) for lake in lakes]
        return next((executor for executor in executors if isinstance(executor, SparkExecutor)), executors[0])

    def select_patient_stays(self, lake_index: int, stay_mask: np.ndarray) -> pl.DataFrame:
        """Return the rows of `linked_stays` in lake `lake_index` whose patient has a stay in `stay_mask`."""
        stays = self.linked_stays.filter(lake_number=lake_index).sort("admit_time", "stay_id")
        return stays.filter(np.isin(hash_patient_ids(stays["patient_key"]), self.stay_index.patients[stay_mask]))


def collect_samples(sources: Sequence[CohortSource], lookaheads: Sequence[str]) -> StudySamples:
    """Index the stays of `sources` that have samples, and aggregate their labels at `lookaheads`.

    Raises:
        IcuflowError: Excluding the patients of both the internal and the external cohort empties one of them.
    """
    summaries = [_summarize_source(source, lookaheads) for source in sources]
    linked_stays = link_lakes({source.lake_index: source.stays for source in sources})
    cohort_stays = [
        _select_sampled_stays(index, source, summaries[index], linked_stays) for index, source in enumerate(sources)
    ]
    stays = pl.concat(cohort_stays, how="diagonal_relaxed")
    # A later export can know an outcome that an earlier one lacks, so the copy with the most labels is kept.
    copy_rank = pl.col("_label_count").rank("ordinal", descending=True).over("_stay_key", "_external")
    unique_stays = stays.filter(copy_rank == 1)
    duplicate_count = stays.height - unique_stays.height
    is_overlap = pl.col("_external").n_unique().over("_patient") > 1
    overlap_count = unique_stays.filter(is_overlap)["_patient"].n_unique()
    stays = unique_stays.filter(~is_overlap)
    if overlap_count and stays["_external"].n_unique() < 2:
        raise IcuflowError(
            "validation.external: patients in both the study's cohort and the external one are left out of both, "
            "which empties one of them. Make the two cohorts exclude each other, or name a lake of other patients."
        )
    stay_keys = stays.select("_source", "_row", "stay_id").with_row_index("stay")
    names = dict.fromkeys(name for source in sources for name in source.tables)
    sets = {name: _build_sample_set(name, sources, summaries, stay_keys, lookaheads) for name in names}
    stay_index = StayIndex(
        stays.drop(
            "_source", "_row", "_lake_number", "_patient", "_stay_key", "_external", "_had_event", "_label_count"
        ),
        hash_patient_ids(stays["_patient"]),
        stays["_had_event"].to_numpy(),
        stays["_external"].to_numpy(),
    )
    return StudySamples(
        stay_index, sets, overlap_count, duplicate_count, stays["_lake_number"].to_numpy(), linked_stays
    )


def _summarize_source(source: CohortSource, lookaheads: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Return the `summarize_stays` of each table of `source`, with `_row`, an index into its stays, for `stay`."""
    lookup, summaries = StayLookup.from_ids(source.stays["stay_id"]), {}
    for name, features in source.tables.items():
        summary = summarize_stays(SampleTable(source.lake, features.table, lookup), features.row_count, lookaheads)
        summaries[name] = summary.rename({"stay": "_row"}).cast({"_row": pl.UInt32})
    return summaries


def _select_sampled_stays(
    source_index: int, source: CohortSource, summaries: Mapping[str, pl.DataFrame], linked_stays: pl.DataFrame
) -> pl.DataFrame:
    """Return the stays of `source` that are in `summaries`, with their keys and label summaries."""
    outcomes = (
        pl.concat(summaries.values())
        .group_by("_row")
        .agg(_had_event=pl.col("had_event").any(), _label_count=pl.col("label_count").sum())
    )
    time_zone = source.lake.manifest.get_time_format().time_zone  # the study's dates are interpreted in it
    keys = linked_stays.filter(lake_number=source.lake_index).select(
        "stay_id", _lake_number="lake_number", _patient="patient_key", _stay_key="stay_key"
    )
    return (
        source.stays.with_row_index("_row")
        .join(outcomes, on="_row", how="inner")
        .join(keys, on="stay_id", how="inner")
        .sort(pl.col("^admit_time$"), "stay_id")
        .with_columns(
            convert_to_local(pl.col(pl.Datetime), time_zone).dt.replace_time_zone("UTC"),
            _source=pl.lit(source_index),
            _external=pl.lit(EXTERNAL in source.tables),
        )
    )


def _build_sample_set(
    name: str,
    sources: Sequence[CohortSource],
    summaries: Sequence[Mapping[str, pl.DataFrame]],
    stay_keys: pl.DataFrame,
    lookaheads: Sequence[str],
) -> SampleSet:
    tables, indexed_summaries = [], []
    for index, source in enumerate(sources):
        if name in source.tables:
            keys = stay_keys.filter(_source=index)
            lookup = StayLookup.from_ids(keys["stay_id"], keys["stay"].to_numpy())
            tables.append(SampleTable(source.lake, source.tables[name].table, lookup, source.lake_index))
            indexed_summaries.append(summaries[index][name].join(keys.select("_row", "stay"), on="_row", how="inner"))
    aggregates = StayAggregates.from_summary(pl.concat(indexed_summaries), stay_keys.height, lookaheads)
    return SampleSet(**vars(aggregates), tables=tables)
