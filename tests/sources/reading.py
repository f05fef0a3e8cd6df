"""Reads a source in this process, without Spark, up to the point where timelines are assembled."""

from dataclasses import dataclass

import polars as pl

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.linking import StayLinker
from icuflow.cleaning.stay_rules import NormalizedStays, normalize_stays
from icuflow.concepts.dictionary import find_history_concepts
from icuflow.durations import HOUR
from icuflow.ingest.event_reading import read_events
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import SourceExtract
from icuflow.sources.registry import load_source
from icuflow.timelines.schema import EVENTS_SCHEMA


@dataclass(frozen=True)
class SourceResult:
    extract: SourceExtract
    normalized_stays: NormalizedStays
    raw_events: pl.DataFrame
    row_counts: RowCounts

    @property
    def stays(self):
        return pl.DataFrame(self.normalized_stays.stays)

    @property
    def events(self):
        stay_index = self.raw_events["stay"]
        admit_time = self.stays["admit_time"].cast(pl.Int64).gather(stay_index)
        return self.raw_events.select(
            stay_id=self.stays["stay_id"].gather(stay_index),
            concept=pl.Series(list(self.extract.dictionary)).gather(self.raw_events["concept"]),
            hour=(pl.col("time") - admit_time) / HOUR,
            known_hour=(pl.col("known") - admit_time) / HOUR,
            end_hour=(pl.col("end") - admit_time) / HOUR,
            value="value",
        ).sort(pl.all())

    def get_values(self, concept):
        return self.events.filter(concept=concept)["value"].to_list()


def read_source(name, path, **settings):
    source, options = load_source(name, settings)
    extract = source.read(TableReader(str(path)), options)
    normalized_stays = normalize_stays(extract.stays, options)
    linker = StayLinker.from_stays(normalized_stays.stays, find_history_concepts(extract.dictionary))
    frames, row_counts = [pl.DataFrame(EVENTS_SCHEMA.empty_table())], RowCounts()
    for table in extract.events:
        for batch in read_events(table, extract.dictionary, linker, table.selection.iter_batches()):
            frames.append(batch.events)
            row_counts += batch.row_counts
    return SourceResult(extract, normalized_stays, pl.concat(frames), row_counts)
