"""Compare increments with a full ingest, with the lake's tables in memory."""

from random import Random

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from icuflow.cleaning.linking import StayLinker
from icuflow.cleaning.stay_rules import normalize_stays
from icuflow.cohort.samples import Samples
from icuflow.concepts.dictionary import find_history_concepts
from icuflow.durations import HOUR
from icuflow.features.definition import define_features
from icuflow.inference.batch import ScoringTask
from icuflow.ingest.append import read_increment_events
from icuflow.ingest.coverage import compute_value_histogram, sum_value_histograms
from icuflow.ingest.revision import TimelineRevision
from icuflow.ingest.tasks import plan_event_scans, unpack_events
from icuflow.ingest.unmatched_events import create_empty_events, merge_unmatched_events
from icuflow.lake.store import PARTITION_FIELD, Partition
from icuflow.models.data import FitData
from icuflow.readers.table_reader import TableReader
from icuflow.serving.package import FetchedModel, ModelMetadata, PackagedModel
from icuflow.sources.table import source as table
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.batch import get_timestamps
from icuflow.training.fit import fit_model
from tests.builders import DICTIONARY, compute_features, make_study
from tests.ingest.increments import MAPPING, generate_tables, split_increments, write_tables
from tests.sources.exports import format_hour, make_event_row, make_stay_row

OPTIONS = table.TableOptions(mapping=MAPPING)


class InMemoryLake:
    def __init__(self, directory):
        reader = TableReader(str(directory))
        extract = table.read(reader, OPTIONS)
        stays = normalize_stays(extract.stays, OPTIONS).stays
        partitions = np.arange(len(stays), dtype=np.int32) % 3
        scans = plan_event_scans(
            extract, StayLinker.from_stays(stays, find_history_concepts(extract.dictionary)), partitions
        )
        events, summaries = unpack_events([blob for scan in scans for blob in reader.collect_scan(scan)])
        assembled = assemble_timelines(stays, events.to_arrow(), DICTIONARY)
        self.stays, self.stay_rows = stays.append_column(PARTITION_FIELD, pa.array(partitions)), extract.stay_rows
        self.partitions = {index: assembled.rows.filter(partitions == index) for index in range(3)}
        self.unmatched = merge_unmatched_events([summary.unmatched for summary in summaries])
        self.event_count, self.histogram = (
            assembled.kept,
            sum_value_histograms([compute_value_histogram(assembled.rows)]),
        )

    def read_timelines(self, indices):
        return pa.concat_tables(self.partitions[index] for index in indices)

    def append_increment(self, directory):
        """Append the tables in `directory`, and return the indices of the rewritten partitions."""
        reader = TableReader(str(directory))
        extract = table.read(reader, OPTIONS, self.stay_rows)
        revision = TimelineRevision(
            self.stays, normalize_stays(extract.stays, OPTIONS).stays, self.read_timelines, DICTIONARY
        )
        increment = read_increment_events(reader, extract, revision, self.unmatched, create_empty_events())
        self.unmatched = increment.unmatched
        revised = list(revision.iter_revised_partitions(increment.events, increment.replaced))
        for partition, delta in revised:
            self.partitions[partition.partition_index] = partition.rows
            self.event_count += delta.event_count
            self.histogram = sum_value_histograms([self.histogram, delta.value_histogram])
        self.stays, self.stay_rows = revision.partitioned_stays, extract.stay_rows
        return [partition.partition_index for partition, _ in revised]

    @property
    def timelines(self):
        return pa.concat_tables(self.partitions.values()).sort_by("stay_id")

    @property
    def definition(self):
        group = {"concepts": ["heart_rate", "lactate", "norepinephrine", "creatinine", "temperature"], "window": "12h"}
        study = make_study(features=[group | {"statistics": ["mean", "last"]}], samples={"every": "4h"})
        return define_features(study, DICTIONARY, (), self.stays, ())

    @property
    def features(self):
        rows, hours = self.timelines, np.arange(0, 48, 4) * HOUR
        times = (rows["admit_time"].cast(pa.int64()).to_numpy()[:, None] + hours).ravel()
        return compute_features(self.definition, rows, Samples(np.repeat(np.arange(len(rows)), len(hours)), times))

    def compute_risks(self, model):
        """Score each partition with `model`, as the score stage does."""
        scoring = ScoringTask(model, int(get_timestamps(self.stays, "admit_time").max()) + 48 * HOUR, None)
        outputs = (output for item in self.partitions.items() for output in scoring.score_partition(Partition(*item)))
        tables = (output.rows for output in outputs if isinstance(output, Partition))
        return pl.DataFrame(pa.concat_tables(tables)).sort(pl.all())


def train_model(lake):
    """Return a model that separates the samples of `lake` with a high heart rate from the rest."""
    matrix, definition = lake.features, lake.definition
    data = FitData(matrix, (matrix[:, 0] > 75).astype(np.int8), np.arange(len(matrix)), definition.specs)
    fit = fit_model(make_study(models=["logistic"]).fit_configs[0], data, seed=0)
    metadata = ModelMetadata(study="increments", family="logistic", outcome="hospital_death", lookahead="24h")
    package = PackagedModel.from_model(metadata, definition, DICTIONARY, (), fit.model)
    return FetchedModel(package, "increments", "1")


@pytest.mark.parametrize("seed", range(6))
def test_shuffled_and_repeated_increments_equal_a_full_ingest(tmp_path, seed):
    random = Random(seed)
    tables = generate_tables(random)
    reference_lake = InMemoryLake(write_tables(tmp_path / "whole", tables))
    increments = enumerate(split_increments(tables, 5, random))
    first, *others = (write_tables(tmp_path / str(index), increment) for index, increment in increments)
    lake, sent = InMemoryLake(first), [first]
    for directory in random.sample(others, len(others)):
        lake.append_increment(directory)
        sent.append(directory)
        unmatched = lake.unmatched
        assert lake.append_increment(random.choice(sent)) == []
        assert_frame_equal(lake.unmatched, unmatched)
    assert lake.stays.drop_columns("part") == reference_lake.stays.drop_columns("part")
    assert pl.DataFrame(lake.timelines).equals(pl.DataFrame(reference_lake.timelines))
    assert_frame_equal(lake.unmatched, reference_lake.unmatched)
    assert_frame_equal(lake.histogram, reference_lake.histogram)
    assert lake.event_count == reference_lake.event_count > 0
    np.testing.assert_array_equal(lake.features, reference_lake.features)
    model = train_model(reference_lake)
    assert_frame_equal(lake.compute_risks(model), reference_lake.compute_risks(model), check_exact=True)
    assert reference_lake.compute_risks(model)["risk"].n_unique() > 10


def test_events_rewrite_only_the_partition_of_their_stay(tmp_path):
    tables = generate_tables(Random(0))
    lake = InMemoryLake(write_tables(tmp_path / "whole", tables))
    second_stay = lake.stays.to_pylist()[1]
    late_event = {"stay_id": second_stay["stay_id"], "time": 1, "concept": "heart_rate", "value": 61}
    assert lake.append_increment(write_tables(tmp_path / "late", {"chart": [late_event]})) == [second_stay["part"]]


@pytest.mark.parametrize("column", [{"hospital_discharge_time": format_hour(60)}, {"died": 0}])
@pytest.mark.parametrize("is_in_first_ingest", [True, False])
def test_survivors_keep_their_outcome_when_only_some_increments_have_a_column(tmp_path, column, is_in_first_ingest):
    first, later = (column, {}) if is_in_first_ingest else ({}, column)
    tables = {name: [make_event_row()] for name in ("events", "labs")} | {"chart": [make_event_row() | {"time": 1}]}
    lake = InMemoryLake(write_tables(tmp_path / "first", tables | {"stays": [make_stay_row("a", weight=70, **first)]}))
    open_stay = make_stay_row("c", discharge=None, weight=70, **dict.fromkeys(later))
    for row in (open_stay, make_stay_row("b", weight=70, **later)):
        lake.append_increment(write_tables(tmp_path / row["stay_id"], {"stays": [row]}))
    assert lake.stays["died"].to_pylist() == [False, False, None]
