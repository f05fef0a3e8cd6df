"""A request's values, which are of mixed types, are cleaned like the same values in a text table."""

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.features.definition import define_features
from icuflow.serving.request import parse_request
from tests.builders import DICTIONARY, make_stays, make_study

CODES = ["temperature", " FiO2", "glucose", "ph", "norepinephrine", "ventilation", "urine_output", "unknown code"]
UNITS = [None, "", "°C", "degF", "%", "mmol/L", "MG/DL", "mcg/min", "mcg/kg/min", "L", "furlong", "mg"]
TEXTS = ["", "<0.01", ">500", "yes", "40%", "37.5", "inf", "clotted", "5 mL/h"]
VALUES = st.one_of(
    st.sampled_from([None, *TEXTS, 0, 1, 0.4, 7.4, 98.6, 560]), st.floats(-10, 1000).map(lambda value: round(value, 2))
)
WEIGHTS = st.sampled_from([None, 0, 1, 80.0])
CLEANER = EventCleaner(CodeMap(), DICTIONARY, accepts_concept_names=True)
DEFINITION = define_features(make_study(features=[{"attributes": ["age"]}]), DICTIONARY, (), make_stays(), ())
TIME = "2031-05-01 08:00"


def clean_request(codes, units, values, weights):
    arrays = {"concept": codes, "unit": units, "value": values, "dosing_weight": weights, "time": [TIME] * len(codes)}
    request = parse_request(pd.DataFrame([{"admit_time": TIME, "as_of": TIME} | arrays]), DEFINITION, (), TimeFormat())
    return CLEANER.clean_values(request.raw_values).sort("row")


@given(st.lists(st.tuples(st.sampled_from(CODES), st.sampled_from(UNITS), VALUES, WEIGHTS), min_size=1, max_size=30))
def test_request_and_ingest_clean_values_identically(rows):
    codes, units, values, weights = map(list, zip(*rows, strict=True))
    texts = [None if value is None else str(value) for value in values]
    table = pl.DataFrame({"code": codes, "unit": units, "value": texts}).cast(pl.String).with_row_index("row")
    expected = CLEANER.clean_rows(table.with_columns(weight=pl.Series(weights, dtype=pl.Float64))).events.sort("row")
    actual = clean_request(codes, units, values, weights).drop_nans("value")
    assert actual.rows() == expected["row", "concept", "item", "value"].rows()


def test_rate_is_divided_by_the_dosing_weight_of_its_event():
    rates = clean_request(["norepinephrine"] * 2, ["mcg/min"] * 2, [8, 8], [80, None])["value"]
    np.testing.assert_allclose(rates, [0.1, -8])  # a negative dose is divided by the charted weight later
