"""The jobs in DuckDB, for events with and without a reporting delay.

One join for each concept is quicker than a pivot, and windows that stream over sorted rows are quicker than partitioned
ones. Streaming uses one thread, so each core takes its own range of stays.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

from benchmarks.windows.jobs import COMPRESSION, Job
from benchmarks.windows.records import CONCEPTS, Records

_UNBOUNDED_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


def run(job: Job, records: Records, output_directory: Path, is_delayed: bool = False) -> None:
    def write_range(first_stay: int, end_stay: int) -> None:
        with duckdb.connect(config={"threads": 1}) as database:
            for name, path in (("stays", records.stays), ("events", records.events)):
                database.read_parquet(str(path)).filter(f"stay >= {first_stay} AND stay < {end_stay}").create_view(name)
            options = f"FORMAT parquet, COMPRESSION {COMPRESSION}, DICTIONARY_SIZE_LIMIT 0"
            query = _build_point_in_time_query(job) if is_delayed else _build_immediate_query(job)
            database.execute(f"COPY ({query}) TO ? ({options})", [str(output_directory / f"{first_stay}.parquet")])

    cores = os.cpu_count() or 1
    edges = np.unique(np.linspace(0, pq.read_metadata(records.stays).num_rows, cores + 1).astype(int))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(write_range, edges[:-1], edges[1:]))


def _build_immediate_query(job: Job) -> str:
    """Return a query that reads lags from preceding rows, which is correct only if no event is delayed."""
    cells = {
        name: f"""SELECT stay, greatest({_build_step_sql(job, "minute")}, {-job.lags}) AS step,
            {_build_summary_sql(job, "")} AS summary, arg_max(value, minute)::FLOAT AS latest
            FROM events WHERE concept = {index} GROUP BY ALL"""
        for index, name in enumerate(CONCEPTS)
    }
    template = "lag({concept}_{statistic}, {lag}) OVER ()"
    return job.build_output_sql(_build_filled_sql(job, cells, -job.lags), now="{concept}_{statistic}", lagged=template)


def _build_point_in_time_query(job: Job) -> str:
    """Return a query that adds an event to each lag once it is visible, or only carries it forward if it is late."""
    cells = {}
    for index, name in enumerate(CONCEPTS):
        for lag in range(job.lags + 1):
            due_sql = f"{_build_step_sql(job, 'minute')} + {lag}"
            cells[f"{name}{lag}"] = f"""SELECT stay, step, summary,
                arg_max(value, minute) OVER (PARTITION BY stay ORDER BY step {_UNBOUNDED_FRAME})::FLOAT AS latest
                FROM (SELECT stay, step, {_build_summary_sql(job, "FILTER (step = due)")} AS summary,
                    arg_max(value, minute) AS value, max(minute) AS minute
                    FROM (SELECT *, {due_sql} AS due, greatest(due, {_build_step_sql(job, "known_minute")}, 0) AS step
                        FROM events WHERE concept = {index})
                    GROUP BY stay, step)"""
    template = "{concept}{lag}_{statistic}"
    return job.build_output_sql(_build_filled_sql(job, cells, 0), now=template, lagged=template)


def _build_step_sql(job: Job, minute: str) -> str:
    return f"ceil({minute} / {job.minutes})::INTEGER"


def _build_summary_sql(job: Job, filter_clause: str) -> str:
    return (
        f"quantile_cont(value::FLOAT, {job.shares}) {filter_clause}"
        if job.shares
        else f"(avg(value) {filter_clause})::FLOAT"
    )


def _build_filled_sql(job: Job, cells: dict[str, str], first_step: int) -> str:
    """A column for each statistic of each of `cells`, carried forward. A NaN in a stay's first row ends the carry."""
    grid = (
        f"SELECT stay, stay_id, unnest(range({first_step}, (minutes - 1) // {job.minutes} + 1))::INT AS step FROM stays"
    )
    joins = " ".join(f"LEFT JOIN ({query}) AS {name} USING (stay, step)" for name, query in cells.items())
    subscripts = {statistic: f"[{index}]" if job.shares else "" for index, statistic in enumerate(job.statistics, 1)}
    wide_columns, carried_columns, filled_columns = [], [], []
    for name in cells:
        wide_columns.append(f"coalesce({name}.latest, if(step = {first_step}, 'nan'::FLOAT, NULL)) AS {name}_latest")
        carried_columns.append(
            f"nullif(last_value({name}_latest IGNORE NULLS) OVER ({_UNBOUNDED_FRAME}), 'nan'::FLOAT) AS {name}_old"
        )
        for statistic, subscript in subscripts.items():
            wide_columns.append(f"{name}.summary{subscript} AS {name}_{statistic}")
            filled_columns.append(f"coalesce({name}_{statistic}, {name}_old) AS {name}_{statistic}")
    return f"""SELECT stay_id, (step * {job.hours})::DOUBLE AS hour, {", ".join(filled_columns)} FROM (
        SELECT *, {", ".join(carried_columns)} FROM (
            SELECT stay_id, step, {", ".join(wide_columns)} FROM ({grid}) {joins} ORDER BY stay, step))"""
