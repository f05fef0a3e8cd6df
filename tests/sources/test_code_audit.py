"""Regression tests for individual MIMIC items of the code maps."""

import polars as pl
import pytest

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.concepts.dictionary import load_dictionary

DICTIONARY = load_dictionary()
CODE_MAPS = load_code_maps("mimic-iii")  # includes MIMIC-IV's


def clean_row(table, **columns):
    return EventCleaner(CODE_MAPS[table], DICTIONARY).clean_rows(pl.DataFrame([columns])).events


@pytest.mark.parametrize(
    ("table", "code", "value", "unit", "expected"),
    [
        ("outputevents", 40086, 100, "mL", {}),
        ("outputevents", 44676, 100, "mL", {"urine_output": 100}),
        ("outputevents", 40386, 2000, "mL", {"ultrafiltrate": 2000, "dialysis": 1}),
        ("labevents", 53132, 1200, "#/uL", {"lymphocytes": 1.2}),
        ("labevents", 53132, 1.2, "K/uL", {"lymphocytes": 1.2}),
        ("labevents", 52546, 1.4, "mg/dL", {"creatinine": 1.4}),
        ("inputevents", 229654, 0.5, "mg/min", {"amiodarone": 0.5}),
        ("inputevents", 227536, 10, "mEq./hour", {"dialysis": 1}),
        ("chartevents", 226531, 176, None, {}),
        ("chartevents", 224154, 600, "ml/hr", {"dialysis": 1}),
        ("chartevents", 225806, 2000, "mL", {"dialysis": 1}),
        ("chartevents", 223849, "CPAP/PSV", None, {"ventilator_mode": 2, "ventilation": 1}),
        ("chartevents", 229314, "NIV", None, {"ventilator_mode": 1, "ventilation": 0, "noninvasive_ventilation": 1}),
        ("chartevents", 227577, "Spontaneous (S)", None, {"noninvasive_ventilation": 1}),
        ("chartevents", 683, 500, "ml/B", {"tidal_volume_set": 500, "ventilation": 1}),
        ("chartevents", 1044, "10-Worst", None, {"pain_score": 10}),
    ],
)
def test_item_maps_to_its_concepts(table, code, value, unit, expected):
    events, names = clean_row(table, code=code, value=value, unit=unit), list(DICTIONARY)
    assert {names[concept]: value for concept, value in events.select("concept", "value").rows()} == expected


@pytest.mark.parametrize(("code", "expected"), [(224385, (1, None)), (227194, (0, None)), (225792, (1, 60))])
def test_intubation_and_extubation_are_state_changes_without_an_end(code, expected):
    assert clean_row("procedureevents", code=code, value=1, end=60).select("value", "end").rows() == [expected]


def test_every_charted_blood_item_with_a_mapped_loinc_code_is_mapped(real_data):
    items = pl.read_csv(real_data / "mimic-code-maps/d_labitems_to_loinc.csv", infer_schema=False)
    items = items.drop_nulls("omop_concept_code").filter(fluid="Blood").rename({items.columns[0]: "itemid"})
    is_mapped = pl.col("itemid").is_in(list(CODE_MAPS["labevents"].codes))
    missing = items.filter(~is_mapped & is_mapped.any().over("omop_concept_code"))
    charted_items = missing.filter(pl.col("labevents_row_count").cast(pl.Float64) > 0)
    # A calculated oxygen requirement, a haemoglobin with no unit, and neutrophils in mmol/L.
    assert charted_items["itemid"].to_list() == ["50823", "50855", "51697"]
