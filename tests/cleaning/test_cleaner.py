import math
import pickle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.cleaning import cleaner as cleaning
from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.cleaning.infusions import CHARTED_WEIGHT
from icuflow.concepts.dictionary import load_dictionary

CONCEPTS = load_dictionary()
NAMES = list(CONCEPTS)
DEFAULT_CLEANER = EventCleaner(CodeMap(), CONCEPTS, accepts_concept_names=True)
MIMIC_CLEANERS = {table: EventCleaner(codes, CONCEPTS) for table, codes in load_code_maps("mimic-iv").items()}


def clean_events(cleaner=DEFAULT_CLEANER, **columns):
    """Return the events of `columns` as (concept, value) in row order, and the row counts."""
    result = cleaner.clean_rows(pl.DataFrame(columns, strict=False).with_row_index("order"))
    events = result.events.sort("order", "concept").select("concept", "value")
    return [(NAMES[concept], value) for concept, value in events.iter_rows()], result.row_counts


def clean_values(cleaner=DEFAULT_CLEANER, **columns):
    events, row_counts = clean_events(cleaner, **columns)
    return [value for _, value in events], row_counts


def make_cleaner(**settings):
    return EventCleaner(CodeMap.parse(settings, "test"), CONCEPTS)


@pytest.mark.parametrize(
    ("code", "unit", "raw_values", "expected", "rescued_count"),
    [
        ("temperature", "°C", [98.6, 37, 560], [37, 37], 1),
        ("temperature", "°F", [98.6, 37, 560], [37, 37], 1),
        ("fio2", "%", [0.4, 40, 1, 1000, 5], [40, 40, 100], 2),
        ("fio2", "fraction", [0.4, 40, 1, 1000], [40, 40, 100], 1),
        ("height", "cm", [1.8, 180, 18], [180, 180], 1),
        ("resp_rate", None, [18, 20, 7000400, math.inf], [18, 20], 0),
        ("temperature", None, [30], [30], 0),
        ("ph", None, [6.75, 735], [6.75], 0),
        ("creatinine", None, [18], [18], 0),
        ("urine_output", None, [0, -5], [0], 0),
    ],
)
def test_wrong_units_are_rescued_and_only_implausible_values_are_rejected(
    code, unit, raw_values, expected, rescued_count
):
    values, row_counts = clean_values(code=code, value=[float(value) for value in raw_values], unit=unit)
    assert values == expected
    assert row_counts.dropped[cleaning.IMPLAUSIBLE] == row_counts.implausible[code] == len(raw_values) - len(expected)
    assert row_counts.rescued[code] == rescued_count


def test_unknown_unit_is_rejected_and_counted():
    values, row_counts = clean_values(code="glucose", value=100.0, unit=["mg/dl", "MG/DL", None, " ", "grains"])
    assert values == [100] * 4
    assert row_counts.dropped == {cleaning.UNKNOWN_UNIT: 1}
    assert row_counts.unknown_units == {("glucose", "grains"): 1}


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("troponin_t", "<0.01", [0.01]),
        ("troponin_t", "≤ .01", [0.01]),
        ("troponin_t", "<0.01.  Below the limit.", [0.01]),
        ("ptt", "GREATER THAN 150", [150]),
        ("ptt", " 35.5 ", [35.5]),
        ("alt", "1.422e+04", [14220]),
        ("fio2", "40%", [40]),
        ("ventilation", "Yes", [1]),
        ("ventilation", "false", [0]),
        ("troponin_t", "<0,01", []),
        ("alt", ">1 000", []),
        ("glucose", "40%", []),
        ("glucose", "yes", []),
        ("sbp", "120/80", []),
        ("glucose", "haemolysed", []),
    ],
)
def test_text_results_are_parsed(code, text, expected):
    values, row_counts = clean_values(code=[code], value=[text])
    assert values == expected
    assert row_counts.dropped[cleaning.NOT_A_NUMBER] == 1 - len(expected)


def test_text_is_read_only_where_the_number_is_missing():
    values, row_counts = clean_values(code="troponin_t", value=[0.5, None, None], text=["___", "<0.01", None])
    assert values == [0.5, 0.01]
    assert row_counts.dropped == {cleaning.NO_VALUE: 1}


def test_single_precision_values_keep_their_decimals():
    assert clean_values(code="ph", value=pl.Series([7.33], dtype=pl.Float32))[0] == [7.33]


def test_untestable_verbal_response_yields_the_minimum_score_and_a_flag():
    events, row_counts = clean_events(
        MIMIC_CLEANERS["chartevents"], code=223900, value=[1.0, 5.0], text=["No Response-ETT", "Oriented"]
    )
    assert events == [("gcs_verbal", 1), ("intubated", 1), ("gcs_verbal", 5), ("intubated", 0)]
    assert (row_counts.read, row_counts.added) == (2, 2)


def test_ventilator_modes_are_read_from_their_text_and_not_their_numbers():
    modes = ["CMV/ASSIST/AutoFlow", "SIMV/PSV", "CPAP/PSV", "NIV-ST", "Standby", "something new"]
    events, row_counts = clean_events(MIMIC_CLEANERS["chartevents"], code=223849, value=1.0, text=modes)
    assert [value for concept, value in events if concept == "ventilator_mode"] == [4, 3, 2, 1, 0]
    assert row_counts.dropped == {cleaning.NOT_A_NUMBER: 1}


def test_only_arterial_samples_yield_arterial_gases():
    events, row_counts = clean_events(
        MIMIC_CLEANERS["labevents"], code=50820, value=[7.4, 7.3, 7.2], arterial=[True, False, None]
    )
    assert events == [("ph", 7.4), ("venous_ph", 7.3)]
    assert row_counts.dropped == {cleaning.OTHER_SAMPLE: 1}


def test_rates_are_converted_with_the_weight():
    units = ["mcg/kg/min", "mcg/min", "mcg/min", "mcg/min"]
    values, row_counts = clean_values(code="norepinephrine", value=[0.1, 8, 8, 8], unit=units, weight=[80, 80, None, 0])
    assert values == pytest.approx([0.1, 0.1, -8, -8])  # a negative dose is divided by the charted weight later
    assert (row_counts.dropped, row_counts.repaired) == ({}, {CHARTED_WEIGHT: 2})


def test_a_rejected_version_of_a_result_withdraws_the_earlier_ones():
    values, row_counts = clean_values(code="lactate", value=[2.0, None, None], result=["r", "r", None])
    assert values == pytest.approx([2, math.nan], nan_ok=True)
    assert row_counts.dropped == {cleaning.NO_VALUE: 2}


def test_custom_codes_patterns_and_unit_spellings_are_mapped():
    cleaner = make_cleaner(
        codes={"Kreat": {"concept": "creatinine", "unit": "µmol/L"}, "Puls (Alarm)": []},
        patterns={"puls*": "heart_rate"},
        units={"Schläge": "/min"},
    )
    codes, units = ["Kreat", "Kreat", "PULS [EKG]", "Puls (Alarm)", None], [None, "mg/dL", "Schläge", None, None]
    events, row_counts = clean_events(cleaner, code=codes, value=[88.4, 2, 70, 120, 1], unit=units)
    assert events == [("creatinine", 1), ("creatinine", 2), ("heart_rate", 70)]
    assert row_counts.unmapped == {"Puls (Alarm)": 1, "": 1}


def test_extra_columns_pass_through_regardless_of_their_names():
    rows = pl.DataFrame({"code": [" Heart_Rate"], "value": [70], "row": [9], "scale": ["x"]})
    events = pickle.loads(pickle.dumps(DEFAULT_CLEANER)).clean_rows(rows).events
    assert events.drop("item", "lasts", "net").rows() == [(NAMES.index("heart_rate"), 70, 9, "x")]


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["220045", "223761", "223835", "223900", "226732", "1", None]),
        st.sampled_from(["0.4", "5", "37", "98.6", "<70", "None", "No Response-ETT", "", None]),
        st.sampled_from(["bpm", "°F", "%", "furlongs", None]),
    ),
    max_size=30,
)


@given(ROWS, st.integers(0, 30))
def test_row_counts_are_independent_of_batching(rows, split_index):
    frame = pl.DataFrame(rows, dict.fromkeys(["code", "value", "unit"], pl.String), orient="row")
    combined, first, second = (
        MIMIC_CLEANERS["chartevents"].clean_rows(batch)
        for batch in (frame, frame[:split_index], frame[split_index:].reverse())
    )
    assert combined.row_counts == first.row_counts + second.row_counts
    assert sorted(combined.events.rows()) == sorted(first.events.rows() + second.events.rows())
    assert combined.row_counts.added >= 0
    assert len(rows) + combined.row_counts.added == combined.events.height + combined.row_counts.dropped.total()


def test_padded_code_has_the_same_item_id():
    rows = pl.DataFrame({"code": ["urine_output", " urine_output\0"], "value": [50, 50]})
    unpadded, padded = EventCleaner(CodeMap(), CONCEPTS, accepts_concept_names=True).clean_rows(rows).events["item"]
    assert unpadded == padded


def test_step_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cleaning, "_MAX_CACHE_SIZE", 3)
    cleaner = EventCleaner(CodeMap(), CONCEPTS, accepts_concept_names=True)
    assert clean_values(cleaner, code=["heart_rate", *"abcdefgh"], value=70)[0] == [70]
    assert len(cleaner._step_cache) <= 3
