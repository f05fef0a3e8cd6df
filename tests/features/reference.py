"""A naive reference implementation of the window statistics, computed from the raw input events."""

import numpy as np

from icuflow.durations import HOUR, parse_duration
from tests.builders import DICTIONARY, to_timestamp


def list_visible_readings(events, concept, sample_time, is_charted=False):
    """Return the (time, known, value) of each reading of `concept` that is visible at `sample_time`, in order."""
    rows = [
        {**row, "known": max(row["known"], row["time"])}
        for row in events
        if row["concept"] == _get_concept_index(concept)
    ]
    rows = [row for row in rows if is_charted or row["known"] <= sample_time]
    latest_versions = {}
    for row in sorted(rows, key=lambda row: (row["known"], row["time"], row["value"], row["item"])):
        latest_versions[row["result"] or id(row)] = row
    for row in rows:  # Versions that became known together and differ in value are never visible.
        latest_row = latest_versions.get(row["result"])
        if latest_row and row["known"] == latest_row["known"] and row["value"] != latest_row["value"]:
            del latest_versions[row["result"]]
    distinct_readings = {}
    for row in sorted(latest_versions.values(), key=lambda row: row["known"]):
        identity = (row["time"], row["value"], row["item"] if DICTIONARY[concept].kind == "amount" else 0)
        distinct_readings.setdefault(identity, (row["time"], row["time"] if is_charted else row["known"], row["value"]))
    return sorted(reading for reading in distinct_readings.values() if to_timestamp(-24) <= reading[0] <= sample_time)


def compute_reference_features(events, group, sample_time, is_charted=False):
    features = {}
    for concept in group["concepts"]:
        readings = list_visible_readings(events, concept, sample_time, is_charted)
        for statistic in group["statistics"]:
            values = [
                compute_window(readings, concept, statistic, group, sample_time, lag)
                for lag in range(group["lags"] + 1)
            ]
            column = f"{concept}_{statistic}_{group['window']}"
            features[column] = values[0]
            for lag in range(1, len(values)):
                features[f"{column}_lag{lag}"] = values[lag]
                if group["differences"]:
                    features[f"{column}_diff{lag}"] = values[lag - 1] - values[lag]
    return features


def compute_window(readings, concept, statistic, group, sample_time, lag):
    width = np.inf if group["window"] == "stay" else parse_duration(group["window"])
    end_time = sample_time - lag * width if lag else sample_time
    window_readings = [reading for reading in readings if end_time - width < reading[0] <= end_time]
    prior_readings = [reading for reading in readings if reading[0] <= end_time - width][-1:]
    carry = group["carry_forward"] and DICTIONARY[concept].kind != "amount"
    min_time = end_time - parse_duration(carry_age) if isinstance(carry_age := group["carry_forward"], str) else -np.inf
    carried = [reading for reading in prior_readings if carry and reading[0] >= min_time]
    if statistic.startswith("time_"):
        max_hold = parse_duration(carry_age) if carry and isinstance(carry_age, str) else np.inf
        steps = (prior_readings if carry else []) + window_readings
        return _compute_time_weighted(statistic, steps, end_time - width, end_time, max_hold)
    if statistic == "count":
        return len(window_readings)
    if statistic == "recency":
        return (
            (end_time - (prior_readings + window_readings)[-1][0]) / HOUR
            if prior_readings + window_readings
            else np.nan
        )
    if not window_readings:
        return carried[0][2] if carried and statistic not in ("sum", "sd", "slope") else np.nan
    times, _, values = zip(*(carried + window_readings if group["carry_in"] else window_readings), strict=True)
    return _compute_statistic(statistic, (np.array(times) - sample_time) / HOUR, np.array(values))


def _compute_time_weighted(statistic, steps, start_time, end_time, max_hold):
    next_times = [*(time for time, _, _ in steps[1:]), end_time]
    hours = [
        max(0, min(next_time, time + max_hold) - max(time, start_time)) / HOUR
        for (time, _, _), next_time in zip(steps, next_times, strict=False)
    ]
    if not steps or (not sum(hours) and steps[-1][0] <= start_time):
        return np.nan
    integral = np.dot(hours, [value for _, _, value in steps])
    return integral if statistic == "time_integral" else integral / sum(hours) if sum(hours) else steps[-1][2]


def _compute_statistic(statistic, hours, values):
    if statistic == "sd":
        return values.std(ddof=1) if len(values) > 1 else np.nan
    if statistic == "slope":
        return np.polyfit(hours, values, 1)[0] if len(set(hours)) > 1 else np.nan
    if statistic in ("first", "last"):
        return values[0 if statistic == "first" else -1]
    return np.percentile(values, int(statistic[1:])) if statistic.startswith("p") else getattr(values, statistic)()


def _get_concept_index(concept):
    return list(DICTIONARY).index(concept)
