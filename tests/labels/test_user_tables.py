"""The user's own onsets, labels and sample times."""

from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest
from openpyxl import Workbook

import icuflow
from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.labels import stay_rows
from icuflow.study.cohort import Sampling
from icuflow.timelines.schema import UTC_TIMESTAMP
from tests.builders import make_study
from tests.labels.labelling import ingest_tables, make_vital_signs
from tests.sources.exports import START, format_hour, make_stay_row

LABELS = "stay_id,hour,label_6h\nstay-a,12,0\nstay-a,24,1\nstay-b,12,\nstay-b,48,1\n"
LABEL_ROWS = [("stay-a", 12, 0), ("stay-a", 24, 1), ("stay-b", 12, None), ("stay-b", 48, 1)]


def ingest_stays(directory):
    admit_hours = {"stay-a": 0, "stay-b": 100, "stay-c": 200}
    patient_ids = {"stay-a": "1", "stay-b": "1", "stay-c": "2"}
    stays = [make_stay_row(name, hour, hour + 48, patient_id=patient_ids[name]) for name, hour in admit_hours.items()]
    events = [event for name, hour in admit_hours.items() for event in make_vital_signs(name, hour, hour + 48)]
    return ingest_tables(directory, {"stays": stays, "events": events})


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return ingest_stays(tmp_path_factory.mktemp("lake"))


def materialize(lake, outcome, **keys):
    return materialize_features(make_study(features=[{"attributes": ["age"]}], outcome=outcome, **keys), lake)


def read_labels(lake, features):
    return (
        pl.DataFrame(lake.read(features.table)).select("stay_id", "hour", "^label_.*$").sort("stay_id", "hour").rows()
    )


def write_text(directory, text):
    (directory / "table.csv").write_text(text)
    return str(directory / "table.csv")


def test_every_format_and_spelling_gives_one_table(lake, tmp_path):
    features = materialize(lake, {"labels": write_text(tmp_path, LABELS)})
    assert read_labels(lake, features) == LABEL_ROWS
    assert features.definition.samples == Sampling(every="12h", earliest="12h", latest="48h")

    rows = [("stay-b", 148, True), ("stay-b", 112, None), ("stay-a", 24, True), ("stay-a", 12, False)]
    rows = [(stay_id, START + timedelta(hours=hour), label) for stay_id, hour, label in rows]
    pl.DataFrame(rows, ["stay_id", "time", "label_6h"], orient="row").write_parquet(tmp_path / "table.parquet")
    workbook = Workbook()
    for row in [("My labels",), ("Stay ID", "Time", "LABEL_6H"), *rows]:
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    write_text(tmp_path, "\ufeffStay_ID;Hour;Label_6h\nstay-a;12,0;no\n\nstay-a;24;1,0\nstay-b;12;NA\nstay-b;48;TRUE\n")
    for suffix in ("parquet", "xlsx", "csv"):
        assert materialize(lake, {"labels": tmp_path / f"table.{suffix}"}).table == features.table
    assert materialize(lake, {"labels": write_text(tmp_path, LABELS.replace(",0", ",1"))}).table != features.table


def test_the_rows_reach_spark_tasks(spark, lake, tmp_path, monkeypatch):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", "spark")
    features = materialize(lake, {"labels": write_text(tmp_path, LABELS + "stay-c,5,1\n")})
    assert read_labels(lake, features) == [*LABEL_ROWS, ("stay-c", 5, 1)]


def test_lakes_that_reuse_a_stay_id_cannot_share_a_table(lake, tmp_path):
    tables = {"stays": [make_stay_row("stay-a", 500, 548)], "events": make_vital_signs("stay-a", 500, 548)}
    validation = {"scheme": "k_fold", "pool": [ingest_tables(tmp_path, tables).location]}
    with pytest.raises(IcuflowError, match="one stay_id for different stays"):
        icuflow.check(make_study(outcome={"labels": write_text(tmp_path, LABELS)}, validation=validation), lake)


def test_meds_labels_are_matched_by_patient_and_time(lake, tmp_path):
    times = [START + timedelta(hours=hour) for hour in (24, 124, 70, 224, 224)]
    labels = {
        "subject_id": [1, 1, 1, 2, 3],
        "prediction_time": times,
        "boolean_value": [False, True, True, False, True],
    }
    pl.DataFrame(labels).write_parquet(tmp_path / "0.parquet")
    features = materialize(lake, {"labels": tmp_path, "lookaheads": ["30d"]})

    assert read_labels(lake, features) == [("stay-a", 24, 0), ("stay-b", 24, 1), ("stay-c", 24, 0)]
    assert features.definition.samples == Sampling(at="24h")
    assert [warning.split(" rows ")[0] for warning in features.warnings] == [
        "outcome.labels: 1 of 5",
        "outcome.labels: 1 of 4",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "stay_id,hour,observed_until\nstay-a,40,\nstay-a,30,\nstay-b,,30\n",
        f"stay_id,time,observed_until\nstay-a,{format_hour(30)},\nstay-b,,{format_hour(130)}\n",
    ],
)
def test_onsets_stop_the_samples_and_observed_until_censors(lake, tmp_path, text):
    outcome = {"onsets": write_text(tmp_path, text), "lookaheads": ["12h"]}
    rows = read_labels(lake, materialize(lake, outcome, samples={"every": "12h"}))
    assert [label for *_, label in rows] == [0, 1, 0, None, None, 0, 0, 0]


def test_appended_time_that_the_onsets_do_not_cover_is_censored(tmp_path):
    def append_stay(stay_id, hour):
        stays, events = [make_stay_row(stay_id, hour, hour + 48)], make_vital_signs(stay_id, hour, hour + 48)
        return ingest_tables(tmp_path, {"stays": stays, "events": events}, append=True)

    def compute_labels(rows):
        outcome = {"onsets": write_text(tmp_path, f"stay_id,hour\nstay-a,30\n{rows}"), "lookaheads": ["12h"]}
        features = materialize(lake, outcome, samples={"every": "24h"})
        return [label for *_, label in read_labels(lake, features)], len(features.warnings)

    lake = ingest_stays(tmp_path)
    assert compute_labels("") == ([1, 0, 0], 0)
    append_stay("stay-d", 300)
    lake = append_stay("stay-e", 400)
    assert compute_labels("") == ([1, 0, 0, None, None], 1)
    assert compute_labels("stay-d,40\n") == ([1, 0, 0, 0, None], 1)
    assert compute_labels("stay-e,\n") == ([1, 0, 0, 0, 0], 0)


def test_sample_times_come_from_a_table(lake, tmp_path):
    samples = {"times": write_text(tmp_path, "stay_id,hour\nstay-c,30.5\nstay-c,1.25\nstay-c,1.25\nstay-c,49\n")}
    features = materialize(lake, {"event": "icu_discharge", "lookaheads": ["24h"]}, samples=samples)
    assert read_labels(lake, features) == [("stay-c", 1.25, 0), ("stay-c", 30.5, 1)]
    assert features.flow[:2] == [("All stays", 3), ("Has a sample in the table", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LABELS + "stay-c,1,2\n", "line 6, column 'label_6h': a label is 0 or 1"),
        (LABELS + "stay-c,soon,1\n", "line 6, column 'hour'"),
        (LABELS + "stay-c,,1\n", "line 6, column 'hour': this sample has no time"),
        (LABELS + ",1,1\n", "line 6, column 'stay_id': this id is empty"),
        (LABELS + "stay-a,12,1\n", "line 6: an earlier row has the same stay and time"),
        ("stay_id,time,label_6h\nstay-a,2024-01-01T05:00+02:00,1\n", "line 2, column 'time': a time states a zone"),
        ("stay_id,label_6h\nstay-a,1\n", "no column 'time'"),
        ("stay,hour,label_6h\nstay-a,1,1\n", "no column 'stay_id'"),
        ("stay_id,hour,label_12h\nstay-a,1,1\n", "no column 'label_6h'"),
        ("stay_id,hour,label_6h\nstay-x,1,1\n", "all 1 rows .* have an unknown stay_id"),
        ("stay_id,hour,label_6h\n", "no rows"),
    ],
)
def test_an_invalid_table_is_reported_with_its_line_or_column(lake, tmp_path, text, message):
    with pytest.raises(IcuflowError, match=message) as error:
        materialize(lake, {"labels": write_text(tmp_path, text), "lookaheads": ["6h"]})
    assert "stay-" not in str(error.value)


def test_a_forgotten_patient_does_not_return_from_the_table(tmp_path):
    lake, outcome = ingest_stays(tmp_path), {"labels": write_text(tmp_path, LABELS + "stay-c,12,1\n")}
    first_table = materialize(lake, outcome)
    icuflow.forget("2", lake)
    assert read_labels(lake, first_table) == read_labels(lake, materialize(lake, outcome)) == LABEL_ROWS
    assert not [path for path in (tmp_path / "lake").rglob("*") if path.is_file() and b"stay-c" in path.read_bytes()]


def test_a_task_finds_its_rows_in_any_block(monkeypatch):
    monkeypatch.setattr(stay_rows, "_BLOCK_ROW_COUNT", 4)
    rows = [(f"s{stay}", stay // 4, 10 + time) for stay in range(10) for time in range(3)]
    encoded = stay_rows.UserRows.from_frame(pl.DataFrame(rows, ["stay_id", "admit_time", "time"], orient="row"))
    stays = pa.table({"stay_id": ["s9", "a", "s2"], "admit_time": pa.array([2, 0, 0], UTC_TIMESTAMP)})
    selected = encoded.select_stays(stays)
    assert len(encoded.blocks) > 3
    assert (selected["stay"].tolist(), selected["time"].tolist()) == ([0, 0, 0, 2, 2, 2], [10, 11, 12] * 2)
