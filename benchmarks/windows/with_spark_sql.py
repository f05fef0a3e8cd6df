"""The jobs in Spark SQL, for events without delay. Rows are shuffled once, by stay, and later steps reuse that."""

from pathlib import Path

from benchmarks.windows.jobs import COMPRESSION, Job
from benchmarks.windows.records import CONCEPTS, Records
from icuflow.execution.session import get_spark_session

_STAY = "PARTITION BY stay ORDER BY step"
_TASKS_PER_CORE = 4  # enough that no task's sort spills to disk


def run(job: Job, records: Records, output_directory: Path) -> None:
    spark = get_spark_session().newSession()
    spark.conf.set("spark.sql.requireAllClusterKeysForCoPartition", "false")
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    tasks = _TASKS_PER_CORE * spark.sparkContext.defaultParallelism
    for name, path in (("stays", records.stays), ("events", records.events)):
        spark.read.parquet(str(path)).repartition(tasks, "stay").createTempView(name)
    lagged = f"lag({{concept}}_{{statistic}}, {{lag}}) OVER ({_STAY})"
    features = spark.sql(job.build_output_sql(_build_filled_sql(job), now="{concept}_{statistic}", lagged=lagged))
    options = {"compression": COMPRESSION, "parquet.enable.dictionary": "false"}
    features.write.options(**options).mode("overwrite").parquet(str(output_directory))


def _build_filled_sql(job: Job) -> str:
    last_step = f"int((minutes - 1) div {job.minutes})"
    grid = f"SELECT stay, stay_id, explode(sequence({-job.lags}, {last_step})) AS step FROM stays"
    carried = [f"last({name}_latest, true) OVER ({_STAY} ROWS UNBOUNDED PRECEDING) AS {name}_old" for name in CONCEPTS]
    filled = [f"coalesce({name}_{item}, {name}_old) AS {name}_{item}" for name in CONCEPTS for item in job.statistics]
    return f"""SELECT stay, stay_id, step, double(step * {job.hours}) AS hour, {", ".join(filled)}
        FROM (SELECT *, {", ".join(carried)} FROM ({grid}) LEFT JOIN ({_build_wide_sql(job)}) USING (stay, step))"""


def _build_wide_sql(job: Job) -> str:
    """Return a query with one row for each stay and step: the statistics and the latest value of every concept."""
    summary = f"percentile(value, array({', '.join(map(str, job.shares))}))" if job.shares else "array(avg(value))"
    cells = f"""SELECT stay, greatest(int(ceil(minute / {job.minutes})), {-job.lags}) AS step, concept,
        {summary} AS summary, max_by(value, minute) AS latest FROM events GROUP BY ALL"""
    fields = {"latest": "latest"} | {name: f"summary[{index}]" for index, name in enumerate(job.statistics)}
    cell = ", ".join(f"float({value}) AS {name}" for name, value in fields.items())
    columns = [f"cell[{index}].{field} AS {name}_{field}" for index, name in enumerate(CONCEPTS) for field in fields]
    return f"""SELECT stay, step, {", ".join(columns)} FROM (
        SELECT stay, step, map_from_entries(collect_list(struct(concept, struct({cell})))) AS cell
        FROM ({cells}) GROUP BY stay, step)"""
