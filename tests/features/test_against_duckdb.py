"""From MIMIC-IV's raw files to windows, icuflow must agree with one SQL query that shares none of its code."""

import duckdb
import numpy as np
import pytest

import icuflow
from icuflow.features.materialization import materialize_features
from icuflow.synthetic.generate import generate

RANGES = {
    "heart_rate": (1, 300),
    "sbp": (1, 400),
    "resp_rate": (1, 100),
    "temperature": (25, 45),
    "lactate": (0.1, 40),
    "creatinine": (0.1, 60),
    "pao2": (15, 720),
}
WINDOWS = {
    # width: (hours, lags, statistics)
    "1h": (1, 2, ["mean", "last", "count"]),
    "24h": (24, 1, ["min", "max", "first", "p10", "p50", "p90", "sum", "sd", "slope"]),
    "stay": (1_000_000, 0, ["mean", "max", "count"]),
}
STUDY = {
    "name": "against-duckdb",
    "samples": {"every": "1h"},
    "features": [
        {"concepts": list(RANGES), "window": width, "statistics": statistics, "lags": lags, "differences": lags > 0}
        for width, (_, lags, statistics) in WINDOWS.items()
    ],
    "outcome": {"event": "hospital_death", "lookaheads": ["24h"]},
}

TIMES = "COLUMNS('time$')::TIMESTAMP"
TABLES = {
    "icu/icustays": f"subject_id, hadm_id, stay_id, {TIMES}",
    "hosp/admissions": f"hadm_id, hospital_expire_flag::INT AS hospital_expire_flag, {TIMES}",
    "icu/chartevents": f"stay_id, itemid::INT AS itemid, valuenum::DOUBLE AS valuenum, {TIMES}",
    "hosp/labevents": f"subject_id, specimen_id, itemid::INT AS itemid, value, valuenum::DOUBLE AS valuenum, {TIMES}",
}
SETUP_SQL = """
CREATE TABLE samples AS
SELECT stay_id, hour, intime + to_hours(hour) AS now
FROM icustays JOIN admissions USING (hadm_id), range(1, 24 * 70) AS hours(hour)
WHERE now < least(outtime, coalesce(deathtime, if(hospital_expire_flag = 1, dischtime, NULL)));

CREATE TABLE readings AS
SELECT stay_id, charttime, storetime,
    CASE WHEN itemid = 220045 THEN 'heart_rate'
         WHEN itemid IN (220050, 225309, 220179, 224167, 227243) THEN 'sbp'
         WHEN itemid IN (220210, 224690) THEN 'resp_rate'
         WHEN itemid IN (223761, 223762, 226329, 227632, 227634) THEN 'temperature' END AS concept,
    if(concept = 'temperature' AND valuenum > 45, (valuenum - 32) / 1.8, valuenum) AS value
FROM chartevents
UNION ALL
SELECT stay_id, charttime, storetime,
    CASE WHEN itemid = 50813 THEN 'lactate'
         WHEN itemid IN (50912, 52024) THEN 'creatinine'
         WHEN itemid = 50821 AND specimen_id IN (
            SELECT specimen_id FROM labevents WHERE itemid = 52033 AND value = 'ART.') THEN 'pao2' END,
    valuenum
FROM labevents JOIN icustays USING (subject_id);

CREATE TABLE events AS
SELECT stay_id, concept, charttime AS time, round(value, 9) AS value, min(greatest(charttime, storetime)) AS known
FROM readings JOIN ranges USING (concept) JOIN icustays USING (stay_id)
WHERE value BETWEEN low AND high AND charttime BETWEEN intime - INTERVAL 24 HOUR AND outtime
GROUP BY ALL;
"""

WINDOW_QUERY = """
WITH visible AS (
    SELECT stay_id, hour, value, epoch(time - now) / 3600 AS age, (time, known, value) AS sort_key,
        time > now - to_hours(($lag + 1) * $hours) AS inside
    FROM samples JOIN events USING (stay_id)
    WHERE concept = $concept AND known <= now AND time <= now - to_hours($lag * $hours)
), inside AS (
    SELECT stay_id, hour, avg(value) AS mean, min(value) AS min, max(value) AS max, count(*) AS count,
        arg_min(value, sort_key) AS first, arg_max(value, sort_key) AS last,
        sum(value) AS sum, stddev_samp(value) AS sd,
        quantile_cont(value, 0.1) AS p10, quantile_cont(value, 0.5) AS p50, quantile_cont(value, 0.9) AS p90,
        if(min(age) < max(age), regr_slope(value, age), NULL) AS slope
    FROM visible WHERE inside GROUP BY ALL
), before AS (
    SELECT stay_id, hour, arg_max(value, sort_key) AS carried FROM visible WHERE NOT inside GROUP BY ALL
)
SELECT coalesce(count, 0) AS count, sum, sd, slope,
    coalesce(COLUMNS('^(mean|min|max|first|last|p..)$'), carried) AS '\\1'
FROM samples LEFT JOIN inside USING (stay_id, hour) LEFT JOIN before USING (stay_id, hour)
ORDER BY stay_id, hour
"""


def open_database(directory):
    database = duckdb.connect()
    for table, columns in TABLES.items():
        text = database.read_csv(str(directory / f"{table}.csv.gz"), all_varchar=True, quotechar='"', escapechar='"')
        text.select(columns).create(table.split("/")[1])
    database.execute("CREATE TABLE ranges (concept TEXT, low DOUBLE, high DOUBLE)")
    database.executemany("INSERT INTO ranges VALUES (?, ?, ?)", [(name, *limits) for name, limits in RANGES.items()])
    database.execute(SETUP_SQL)
    return database


def iter_expected_columns(database, concept, width):
    hours, lags, statistics = WINDOWS[width]
    windows = [
        database.execute(WINDOW_QUERY, {"concept": concept, "hours": hours, "lag": lag}).df() for lag in range(lags + 1)
    ]
    for statistic in statistics:
        name = f"{concept}_{statistic}_{width}"
        yield name, windows[0][statistic]
        for lag in range(1, lags + 1):
            yield f"{name}_lag{lag}", windows[lag][statistic]
            yield f"{name}_diff{lag}", windows[lag - 1][statistic] - windows[lag][statistic]


@pytest.fixture(params=["generated", "demo"])
def records_directory(request, tmp_path):
    if request.param == "demo":
        return request.getfixturevalue("real_data") / "mimic-iv-demo"
    generate(40, tmp_path / "records")
    return tmp_path / "records"


def test_windows_equal_those_of_an_independent_query(records_directory, tmp_path):
    lake = icuflow.ingest("mimic-iv", records_directory, tmp_path / "lake")
    table = materialize_features(icuflow.load_study(STUDY), lake)
    features = lake.read(table.table, ["stay_id", "hour", *table.definition.columns]).to_pandas()
    features = features.sort_values(["stay_id", "hour"])

    database = open_database(records_directory)
    samples = database.sql("SELECT stay_id, hour FROM samples ORDER BY ALL").fetchall()
    assert list(zip(features["stay_id"], features["hour"], strict=True)) == samples
    assert database.execute("SELECT count(*) FROM events WHERE known > time + INTERVAL 1 HOUR").fetchone()[0] > 100

    compared_columns = set()
    for concept in RANGES:
        for width in WINDOWS:
            for name, expected in iter_expected_columns(database, concept, width):
                np.testing.assert_allclose(features[name], expected, rtol=1e-6, atol=1e-5, err_msg=name)
                assert expected.notna().any()
                compared_columns.add(name)
    assert compared_columns == set(features.columns) - {"stay_id", "hour"}
