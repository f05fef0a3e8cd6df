"""Creatinine from the week before admission is stored for outcomes, and reaches no feature."""

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.features.materialization import materialize_features
from tests.builders import make_study
from tests.labels.labelling import ingest_tables
from tests.sources.exports import make_event_row, make_stay_row

STAY = make_stay_row(admit=200, discharge=230)
EVENTS = [
    *(make_event_row("creatinine", value, 200 + hour) for hour, value in {-169: 1, -168: 2, -25: 3, -24: 4}.items()),
    make_event_row("lactate", 2, 150),
]


def read_values(lake):
    row = lake.read("timelines").to_pylist()[0]
    values = iter(row["values"])
    return {
        name: [next(values) for _ in range(count)] for name, count in zip(row["concepts"], row["counts"], strict=True)
    }


@pytest.mark.parametrize("id_column", ["stay_id", "patient_id"])
def test_history_follows_a_corrected_admission_time(tmp_path, id_column):
    events = [{id_column: STAY[id_column]} | {key: row[key] for key in ("time", "concept", "value")} for row in EVENTS]
    lake = ingest_tables(tmp_path, {"stays": [STAY], "events": events})
    assert read_values(lake) == {"creatinine": [4], "prior_creatinine": [2, 3]}
    lake = ingest_tables(tmp_path, {"stays": [make_stay_row(admit=199, discharge=230)]}, append=True)
    assert read_values(lake) == {"creatinine": [3, 4], "prior_creatinine": [1, 2]}


def test_features_keep_their_24_hours(tmp_path):
    lake = ingest_tables(tmp_path, {"stays": [STAY], "events": EVENTS})
    study = make_study(samples={"at": "1h"}, features=[{"concepts": "all", "statistics": ["min"]}])
    features = pl.DataFrame(lake.read(materialize_features(study, lake).table)).select("^.*_min_.*$")
    assert features.to_dicts() == [{"creatinine_min_stay": 4}]
    with pytest.raises(IcuflowError, match="label_only"):
        materialize_features(make_study(features=[{"concepts": "prior_creatinine", "statistics": ["min"]}]), lake)
