from datetime import UTC, datetime, timedelta

import pyarrow as pa

from icuflow.lake.partitioning import MAX_PARTITION_HOURS, assign_partitions, extend_partitions
from icuflow.timelines.schema import UTC_TIMESTAMP

START = datetime(2024, 1, 1, tzinfo=UTC)
QUARTER_PARTITION = timedelta(hours=MAX_PARTITION_HOURS // 4 - 24)


def make_stays(admit_days):
    """Return stays that each fill a quarter of a partition."""
    admit_times = [START + timedelta(days=day) for day in admit_days]
    return pa.table(
        {
            "stay_id": [f"day {day}" for day in admit_days],
            "admit_time": pa.array(admit_times, UTC_TIMESTAMP),
            "discharge_time": pa.array([time + QUARTER_PARTITION for time in admit_times], UTC_TIMESTAMP),
            "observed_until": pa.nulls(len(admit_times), UTC_TIMESTAMP),
        }
    )


def test_partitions_follow_admission_order_and_have_a_maximum_size():
    assert assign_partitions(make_stays(range(19, -1, -1)), 1).tolist() == [day // 4 for day in range(19, -1, -1)]


def test_new_stays_fill_the_last_partition_and_existing_ones_keep_theirs():
    existing = make_stays([1, 2, 3]).append_column("part", pa.array([7, 0, 7], pa.int32()))
    assert extend_partitions(existing, make_stays([5, 1, 2, 4, 0])).tolist() == [8, 7, 0, 7, 7]
    assert extend_partitions(existing, make_stays([2, 3])).tolist() == [0, 7]
