"""The Arrow schemas of stays, cleaned events and timelines."""

import pyarrow as pa

from icuflow.durations import DAY, HOUR

UTC_TIMESTAMP = pa.timestamp("us", tz="UTC")
"""Times without a zone are stored as if in UTC, so no clock change ever shifts them."""

PRE_ADMISSION_WINDOW = 24 * HOUR
"""Events from this long before admission belong to the stay."""
HISTORY_WINDOW = 7 * DAY
"""The same for a measurement X that has a concept `prior_X`, which stores its readings before PRE_ADMISSION_WINDOW."""

STAYS_SCHEMA = pa.schema(
    [
        ("stay_id", pa.string()),
        ("patient_id", pa.string()),
        ("site", pa.string()),
        ("age", pa.float64()),
        ("sex", pa.string()),  # F, M or null
        ("admit_time", UTC_TIMESTAMP),
        ("discharge_time", UTC_TIMESTAMP),  # null: still in the unit, or the source does not say
        ("icu_exit_time", UTC_TIMESTAMP),  # the discharge from the last unit, if moves between units follow
        ("hospital_discharge_time", UTC_TIMESTAMP),  # null: still in hospital, or the source does not say
        ("died", pa.bool_()),  # in this hospital admission; null: not known (yet)
        ("death_time", UTC_TIMESTAMP),  # the latest instant at which the death can have happened
        ("death_after", UTC_TIMESTAMP),  # set where only the day is known: death lies in (death_after, death_time]
        ("transferred", pa.bool_()),  # left alive for another hospital
        ("observed_until", UTC_TIMESTAMP),  # the source declares that it has no later events
        ("stay_number", pa.int32()),  # 1 for a patient's first stay
    ]
)
"""The leading columns of the stays table. Any further column is an attribute: string, float64, bool or timestamp."""

OBSERVED_FROM = "observed_from"
"""An optional timestamp of the stays: the start of a record that begins after admission. No sample precedes it."""

EVENTS_SCHEMA = pa.schema(
    [
        ("stay", pa.int32()),  # an index into the stays that accompany the events
        ("concept", pa.int16()),  # an index into the concept dictionary
        ("time", pa.int64()),
        ("known", pa.int64()),  # raised to `time` where it is earlier
        ("value", pa.float64()),  # cleaned, in the concept's unit; NaN withdraws the earlier versions of a result
        ("item", pa.int32()),  # a stable, non-negative number for the source's own code
        ("result", pa.int64()),  # a stable hash shared by the versions of one result; null or absent for most
        ("end", pa.int64()),  # when an infusion or episode stops; null or absent for a reading at one instant
    ]
)
"""Cleaned events, in any order. Times are microseconds since 1970."""

# Three encodings in the events of a rate concept, which `intervals.py` resolves:
# - A negative `value` is a dose per patient. Its magnitude is divided by the charted weight.
# - An `end` before `time` marks an open row: it applies until a later row replaces it, for at most `time - end`.
# - The `item` CONTINUATION marks an open row that extends an interval until its announced successor is known.
CONTINUATION = 2**31 - 1
UNKNOWN_DOSE = float("inf")
"""The value of a rate while the drug runs at an unknown dose, in events and in timelines. No feature contains it."""

COMPUTED_ITEM = -1
"""The item of a derived value or a running level. A version of a result has ~item: every computed item is negative."""

ORIGINAL_EVENT_TYPE = pa.struct([("concept", pa.string()), *list(EVENTS_SCHEMA)[2:]])

TIMELINE_SCHEMA = pa.schema(
    [
        ("concepts", pa.list_(pa.string())),
        ("counts", pa.list_(pa.int32())),  # the event count of each of `concepts`, in order
        ("times", pa.list_(pa.int64())),
        ("delays", pa.list_(pa.int64())),  # known time − time
        ("values", pa.list_(pa.float64())),
        ("items", pa.list_(pa.int32())),
        ("revised", pa.list_(pa.int64())),  # when each event was superseded, or MAX_TIMESTAMP; empty if none was
        ("originals", pa.list_(ORIGINAL_EVENT_TYPE)),  # the input intervals and versions of the computed events
    ]
)
"""The timelines table's columns after those of the stays. A concept's events are sorted by time, known time, value."""
