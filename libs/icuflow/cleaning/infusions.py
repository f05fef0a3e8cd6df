"""Drug rows that need more than a unit conversion: unusable doses, and intervals that have a successor."""

import polars as pl

from icuflow.concepts.dictionary import WEIGHT, ConceptDictionary
from icuflow.durations import HOUR
from icuflow.timelines.schema import CONTINUATION, UNKNOWN_DOSE

DOSE_UNKNOWN = "unusable dose, kept as running at an unknown dose"
CHARTED_WEIGHT = "dose without a plausible weight, left to the charted weight"
ZERO_DOSE = "zero in an unusable unit, or a word for it, read as stopped"
CONTINUED = "infusion continued until its next row is known"

# Text instead of a rate: a dose with its unit, such as `5 mL/h`, or a word. eICU has ERROR for a failed calculation.
_RUNNING_TEXT = r"(?i)^\s*([0.,]*[1-9]|(error|running|on|yes|titrat\w*)\s*$)"
_STOPPED_TEXT = r"(?i)^\s*(0([.,]0+)?\s*\p{L}|(off|held|hold|stop|stopped|paused|discontinued|d/c|no)\s*$)"
_METAVISION_TIMEOUTS = {
    # A rate change always has a successor, which the open demos store up to 41 h later.
    "ChangeDose/Rate": 48 * HOUR,
    "Changed": 48 * HOUR,
    # An empty bag is nearly always replaced, but the row does not say so.
    "FinishedRunning": 4 * HOUR,
}


def reject_implausible_weights(rows: pl.DataFrame, dictionary: ConceptDictionary) -> pl.DataFrame:
    """Return `rows` with `weight` null where it lies outside the range of the weight concept."""
    if WEIGHT not in dictionary:
        return rows
    return rows.with_columns(pl.when(pl.col("weight").is_between(*dictionary[WEIGHT].range)).then("weight"))


def clear_zero_markers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with no value where a `dose_unknown` rule has the number 0, which shows no running drug."""
    if not (rows["constant"] == UNKNOWN_DOSE).any():
        return rows
    is_zero_marker = ((pl.col("constant") == UNKNOWN_DOSE) & (pl.col("number") == 0)).fill_null(False)
    return rows.with_columns(pl.when(~is_zero_marker).then(name) for name in ("constant", "number", "text"))


def repair_doses(rows: pl.DataFrame, lacks_weight: pl.Expr) -> pl.DataFrame:
    """Keep the rejected infusion rows that still show whether the drug runs.

    Args:
        rows: The rows of `EventCleaner`, with their plan, `number`, `text`, `value` and `reason`.
        lacks_weight: True where the only reason for rejection is a missing weight.

    Returns:
        `rows` with `repair`. Where that is not null, `value` is encoded as in `EVENTS_SCHEMA` and `reason` is null.
    """
    if not rows["is_infusion"].any():
        return rows.with_columns(repair=pl.lit(None, pl.String))
    number, text = pl.col("number"), pl.when("is_infusion").then("text")
    is_rejected = pl.col("is_infusion") & pl.col("reason").is_not_null()
    is_positive = pl.coalesce(number > 0, text.str.contains(_RUNNING_TEXT))
    repair = pl.coalesce(
        pl.when(pl.coalesce(number == 0, text.str.contains(_STOPPED_TEXT))).then(pl.lit(ZERO_DOSE)),
        pl.when(is_positive & lacks_weight).then(pl.lit(CHARTED_WEIGHT)),
        pl.when(is_positive).then(pl.lit(DOSE_UNKNOWN)),
    )
    values = {ZERO_DOSE: pl.lit(0.0), CHARTED_WEIGHT: -number * pl.col("scale"), DOSE_UNKNOWN: pl.lit(UNKNOWN_DOSE)}
    return rows.with_columns(repair=pl.when(is_rejected).then(repair)).with_columns(
        value=pl.coalesce(*(pl.when(repair=name).then(value) for name, value in values.items()), "value"),
        reason=pl.when(pl.col("repair").is_null()).then("reason"),
    )


def mark_continuations(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace MetaVision's `status` column with `continues`: how long after `end` to wait for the next row."""
    status = pl.col("status").cast(pl.String)
    timeout = status.replace_strict(_METAVISION_TIMEOUTS, default=None, return_dtype=pl.Int64)
    return rows.with_columns(continues=timeout).drop("status")


def build_continuations(rows: pl.DataFrame, dictionary: ConceptDictionary) -> pl.DataFrame:
    """Return an open row at the `end` of each rate in `rows` that `continues`. Times are in microseconds."""
    if "continues" not in rows.columns:
        return rows.clear()
    rate_indices = [index for index, concept in enumerate(dictionary.values()) if concept.lasts]
    end, timeout = pl.col("end"), pl.col("continues")
    continued_rows = rows.filter(pl.col("concept").is_in(rate_indices), timeout.is_not_null(), end.is_not_null())
    return continued_rows.with_columns(time=end, end=end - timeout, item=pl.lit(CONTINUATION, pl.Int32))
