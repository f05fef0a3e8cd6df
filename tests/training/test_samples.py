"""The driver's index of the stays, and the batches that tasks scan through it."""

import numpy as np
import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.training.samples import CohortSource, collect_samples
from tests.training.feature_tables import ingest_stays, write_feature_table


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_stays(tmp_path_factory.mktemp("samples") / "lake", 30, patient_id=(np.arange(30) // 2).astype(str))


def make_feature_rows(stays):
    """Build feature rows whose `code` encodes the stay and the hour. Hours 3 and 6 have no label."""
    rows = [(str(index), float(hour), 100 * index + hour) for index in stays for hour in range(1, 2 + index % 7)]
    return pl.DataFrame(
        rows, {"stay_id": pl.String, "hour": pl.Float64, "code": pl.Float32}, orient="row"
    ).with_columns(label_1d=pl.when(pl.col("hour") % 3 > 0).then(pl.col("hour") > 4).cast(pl.Int8))


def make_source(lake, rows, sample_set="internal", lake_index=0, partition_count=1):
    stays = pl.DataFrame(lake.read("stays", ["stay_id", "patient_id"])).reverse()
    stays = stays.with_columns(admit_time=pl.col("stay_id").cast(pl.Int64))
    return CohortSource(lake, lake_index, stays, {sample_set: write_feature_table(lake, rows, partition_count)})


def scan_batches(samples, sample_set, columns):
    jobs = samples.sets[sample_set].scan(columns, samples.select_executor(1))
    return [batch for job in jobs for batch in job.collect()]


@pytest.mark.parametrize(("partition_count", "is_shuffled"), [(1, False), (7, False), (4, True)])
def test_aggregates_and_stay_indices_do_not_depend_on_storage(lake, partition_count, is_shuffled):
    rows = make_feature_rows(range(30)).sample(fraction=1, shuffle=is_shuffled, seed=1)
    samples = collect_samples([make_source(lake, rows, partition_count=partition_count)], ["1d"])
    internal, last_hours = samples.sets["internal"], np.arange(30) % 7 + 1
    counts = internal.label_counts["1d"]

    np.testing.assert_array_equal(internal.sample_counts, last_hours)
    np.testing.assert_array_equal(counts.positive, np.array([0, 0, 0, 0, 1, 1, 2])[last_hours - 1])
    np.testing.assert_array_equal(counts.unknown, last_hours // 3)
    np.testing.assert_array_equal(internal.stratum_counts, np.column_stack([counts.negative, counts.positive]))
    np.testing.assert_array_equal(internal.is_last_labelled, last_hours % 3 > 0)
    np.testing.assert_array_equal(samples.stay_index.had_event, last_hours > 4)
    assert (internal.first_hours == 1).all()
    blocks = [block for batch in scan_batches(samples, "internal", ["code"]) for block in batch.iter_blocks(22)]
    assert sum(map(len, blocks)) == rows.height and max(map(len, blocks)) == 7
    for block in blocks:
        np.testing.assert_array_equal(block.to_matrix(["code"])[:, 0], 100 * block.stays + block.hours)


def test_patients_of_both_cohorts_are_excluded_from_both(lake):
    internal, external = make_feature_rows(range(5)), make_feature_rows(range(5, 9))
    samples = collect_samples([make_source(lake, internal), make_source(lake, external, "external")], ["1d"])
    assert samples.overlap_patient_count == 1
    assert samples.stay_index.stays["stay_id"].to_list() == ["0", "1", "2", "3", "6", "7", "8"]
    (batch,) = scan_batches(samples, "external", [])
    assert set(batch.rows["stay_id"].to_pylist()) == {"6", "7", "8"}


def test_equal_ids_in_two_lakes_are_different_stays_and_patients(lake):
    sources = [make_source(lake, make_feature_rows(range(4)), lake_index=index) for index in range(2)]
    sources = [CohortSource(lake, item.lake_index, item.stays.drop("admit_time"), item.tables) for item in sources]
    samples = collect_samples(sources, ["1d"])
    assert (len(samples.stay_index), len(set(samples.stay_index.patients))) == (8, 4)
    assert [set(batch.stays) for batch in scan_batches(samples, "internal", [])] == [{0, 1, 2, 3}, {4, 5, 6, 7}]


def test_external_cohort_inside_the_internal_cohort_is_rejected(lake):
    internal, external = make_feature_rows(range(9)), make_feature_rows(range(4))
    with pytest.raises(IcuflowError, match="exclude each other"):
        collect_samples([make_source(lake, internal), make_source(lake, external, "external")], ["1d"])
