import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.durations import MAX_TIMESTAMP
from icuflow.timelines.episode_stops import apply_episode_stops
from icuflow.timelines.events import Events

TIMES = st.integers(0, 8)


def create_events(rows):
    """Create events from (time, known, value) rows of one stay and concept."""
    time, known, value = np.array(rows, np.int64).reshape(-1, 3).T.copy()
    zeros = np.zeros(len(rows), np.int32)
    return Events(
        zeros, zeros.astype(np.int16), time, known, np.full(len(rows), MAX_TIMESTAMP), value.astype(float), zeros
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TIMES, TIMES, TIMES), max_size=3), st.dictionaries(TIMES, TIMES, max_size=4))
def test_an_interval_ends_at_the_first_stop_known_at_each_time(intervals, stop_delays):
    intervals = [(start, start + delay, start + length) for start, delay, length in intervals]
    stops = [(time, time + delay, 0) for time, delay in stop_delays.items()]
    rows = create_events([(start, known, 1) for start, known, _ in intervals])
    ends = np.array([end for *_, end in intervals], np.int64)
    versions, version_ends = apply_episode_stops(rows, ends, create_events(stops), np.array([True]))
    for now in range(18):
        is_visible = (versions.known <= now) & (now < versions.until) & (versions.value > 0)
        expected = [
            (start, min([end, *(time for time, stop_known, _ in stops if time > start and stop_known <= now)]))
            for start, known, end in intervals
            if known <= now
        ]
        assert sorted(zip(versions.time[is_visible], version_ends[is_visible], strict=True)) == sorted(expected)


def test_a_zero_that_is_contradicted_at_its_time_is_not_a_stop():
    readings = create_events([(3, 3, 0), (3, 3, 1)])
    _, ends = apply_episode_stops(create_events([(0, 0, 1)]), np.array([8]), readings, np.array([True]))
    assert ends.tolist() == [8]
