"""Convert timelines to one row for each event, with Spark SQL expressions."""

from pyspark.sql import DataFrame

from icuflow.durations import HOUR, MAX_TIMESTAMP

EVENT_COLUMNS = ["stay_id", "admit_time", "concepts", "counts", "times", "delays", "values", "revised"]
"""The columns of the timelines that `explode_events` reads."""

_EVENT_CONCEPTS_SQL = "flatten(zip_with(concepts, counts, (name, events) -> array_repeat(name, events)))"


def explode_events(timelines: DataFrame) -> DataFrame:
    """Return the stay_id, concept, hour, value, known_hour and revised_hour of each event of `timelines`."""
    events = timelines.selectExpr(
        "stay_id",
        "unix_micros(admit_time) AS admitted",
        f"inline(arrays_zip({_EVENT_CONCEPTS_SQL}, times, delays, `values`, revised))"
        " AS (concept, instant, delay, value, revised)",
    )
    return events.selectExpr(
        "stay_id",
        "concept",
        f"(instant - admitted) / {HOUR}D AS hour",
        "nullif(value, double('Infinity')) AS value",  # UNKNOWN_DOSE
        f"(instant + delay - admitted) / {HOUR}D AS known_hour",
        f"(nullif(revised, {MAX_TIMESTAMP}) - admitted) / {HOUR}D AS revised_hour",
    )
