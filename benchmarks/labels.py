"""The time to label hourly samples for acute kidney injury, beside the time for their hourly windows."""

from time import process_time

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import BenchmarkTable, Timing, format_ratio
from benchmarks.windows.jobs import HOURLY
from benchmarks.windows.records import CONCEPTS, generate_records
from icuflow.concepts.dictionary import load_dictionary
from icuflow.durations import DAY, MINUTE
from icuflow.features.calculator import FeatureCalculator
from icuflow.features.definition import define_features
from icuflow.features.plan import FeaturePlan
from icuflow.labels.censoring import FollowUp
from icuflow.study.loading import load_study
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.schema import STAYS_SCHEMA

STAYS = 20_000

_PARTITION_STAY_COUNT = 1_000
_EXTRACT_TIME = 1000 * DAY


def run(stays: int, runs: int) -> BenchmarkTable:
    records, dictionary = generate_records(stays), load_dictionary()
    stay_rows, events = pl.read_parquet(records.stays), pl.read_parquet(records.events)
    partitions = [
        _build_partition(rows, events) for rows in stay_rows.iter_slices(min(_PARTITION_STAY_COUNT, stays // 10))
    ]
    study = load_study(HOURLY.build_study() | {"outcome": {"event": "aki", "lookaheads": ["24h", "48h"]}})
    definition = define_features(study, dictionary, dictionary, partitions[0], ())
    follow_up = FollowUp.from_stays(partitions[0], study.outcome, _EXTRACT_TIME, {})
    plan = FeaturePlan(definition, study.cohort, study.samples, study.outcome, (), follow_up, frozenset(dictionary))
    _time_partitions(plan, partitions[:1])  # loads the kernels
    rows = []
    for selected in (partitions[: len(partitions) // 10], partitions):
        label_seconds, window_seconds, sample_counts = zip(
            *(_time_partitions(plan, selected) for _ in range(runs)), strict=True
        )
        labels, windows = Timing(label_seconds), Timing(window_seconds)
        counts = f"{sum(partition.num_rows for partition in selected):,}", f"{sample_counts[0]:,}"
        rows.append([*counts, labels, windows, format_ratio(labels.seconds / windows.seconds)])
    description = (
        f"CPU seconds in one thread, without I/O: `aki` at two lookaheads, and {len(HOURLY.columns)} features."
    )
    return BenchmarkTable(description, ["Stays", "Samples", "Labels", "Windows", "Labels ÷ windows"], rows)


def _time_partitions(plan: FeaturePlan, partitions: list[pa.Table]) -> tuple[float, float, int]:
    """Return the seconds for labels and for windows, and the sample count. Windows stop at each onset."""
    label_seconds, window_seconds, sample_count = 0.0, 0.0, 0
    for rows in partitions:
        calculator, start = FeatureCalculator(plan.definition, rows), process_time()
        samples = plan.label_cohort(calculator).samples
        label_end = process_time()
        for batch in calculator.split_samples(samples):
            calculator.compute_features(batch)
        label_seconds, window_seconds = label_seconds + label_end - start, window_seconds + process_time() - label_end
        sample_count += len(samples)
    return label_seconds, window_seconds, sample_count


def _build_partition(stays: pl.DataFrame, events: pl.DataFrame) -> pa.Table:
    """Return the timelines of `stays`, with their `events`, a weight and hourly urine. All are admitted at time 0."""
    dictionary, first_stay = load_dictionary(), stays["stay"][0]
    indices, generator = {name: index for index, name in enumerate(dictionary)}, np.random.default_rng(first_stay)
    charted = events.filter(pl.col("stay").is_between(first_stay, stays["stay"][-1]))
    charted = charted.with_columns(pl.col("concept").replace_strict(dict(enumerate(map(indices.get, CONCEPTS)))))
    urine = stays.select("stay", minute=pl.int_ranges(60, "minutes", 60)).explode("minute").drop_nulls()
    urine = urine.with_columns(
        concept=indices["urine_output"], value=generator.lognormal(4.3, 0.6, urine.height).round()
    )
    weights = stays.select("stay", minute=0, concept=indices["weight"], value=80.0)
    rows = pl.concat([charted, urine, weights], how="diagonal_relaxed").select(
        "concept",
        "value",
        stay=pl.col("stay") - first_stay,
        time=pl.col("minute").cast(pl.Int64) * MINUTE,
        known=pl.coalesce("known_minute", "minute").cast(pl.Int64) * MINUTE,
        item=1,
    )
    end_times = (stays["minutes"].cast(pl.Int64) * MINUTE).to_numpy()
    columns = dict.fromkeys(("discharge_time", "icu_exit_time", "hospital_discharge_time"), end_times)
    columns |= {
        "admit_time": end_times * 0,
        "died": np.zeros(stays.height, bool),
        "stay_id": stays["stay_id"].to_numpy(),
    }
    arrays = [pa.array(columns.get(field.name, [None] * stays.height), field.type) for field in STAYS_SCHEMA]
    return assemble_timelines(pa.table(arrays, schema=STAYS_SCHEMA), rows.to_arrow(), dictionary).rows
