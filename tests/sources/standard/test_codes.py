"""The standard codes, against the dictionaries of mimic-code and AmsterdamUMCdb."""

import polars as pl
import pytest

from icuflow.cleaning.code_maps import load_code_maps
from icuflow.concepts.dictionary import load_dictionary
from icuflow.sources.omop.source import load_omop_codes
from icuflow.sources.standard.codes import list_standard_codes, list_standard_units, load_standard_codes
from icuflow.timelines.facts import SourceFacts

ENTRIES = [entry for entries in list_standard_codes().values() for entry in entries]


def read_dictionary(path):
    return pl.read_csv(path, infer_schema=False)


@pytest.fixture(scope="module")
def amsterdam(real_data):
    return read_dictionary(real_data / "aumc-dictionary/dictionary-omop.csv")


@pytest.fixture(scope="module")
def mimic_labs(real_data):
    return read_dictionary(real_data / "mimic-code-maps/d_labitems_to_loinc.csv").rename(
        {"itemid (omop_source_code)": "item"}
    )


def test_rules_suit_their_concepts():
    for codes in (load_standard_codes("loinc"), *load_omop_codes().values()):
        codes.validate_rules(load_dictionary())
    assert not [entries[0] for entries in list_standard_codes().values() if entries[0].unit or entries[0].arterial]


def test_loinc_codes_have_valid_check_digits():
    def is_valid(code):
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0

    assert [entry.loinc for entry in ENTRIES if entry.loinc and not is_valid(entry.loinc)] == []


def test_pairs_agree_with_the_dictionaries(real_data, amsterdam, mimic_labs):
    charts = [read_dictionary(real_data / f"mimic-code-maps/chartevents_to_{name}.csv") for name in ("omop", "loinc")]
    chart_pairs = charts[0].join(charts[1], on="subject_id").select(pl.col("^object_id.*$").str.extract(":(.*)"))
    loinc_by_id = dict(
        [
            *chart_pairs.drop_nulls().rows(),
            *mimic_labs.select("omop_concept_id", "omop_concept_code").drop_nulls().rows(),
            *amsterdam.filter(vocabulary_id="LOINC").select("concept_id", "concept_code").rows(),
        ]
    )
    pairs = {
        (entry.loinc, loinc_by_id[str(entry.omop)])
        for entry in ENTRIES
        if entry.loinc and str(entry.omop) in loinc_by_id
    }
    assert len(pairs) > 170
    assert [pair for pair in pairs if pair[0] != pair[1]] == []


def test_laboratory_codes_have_the_concepts_of_their_mimic_items(mimic_labs):
    item_codes, standard_codes = load_code_maps("mimic-iv")["labevents"], load_standard_codes("loinc")
    unlisted_concepts = set()
    for item, code in mimic_labs.select("item", "omop_concept_code").drop_nulls().rows():
        expected, concepts = (
            {rule.concept for rule in rules} for rules in (item_codes.get_rules(item), standard_codes.get_rules(code))
        )
        if concepts:
            assert expected <= concepts or not expected, item
        else:
            unlisted_concepts |= expected
    assert unlisted_concepts == {"reticulocytes"}  # mimic-code has the codes of counts for these percentages


def test_units_agree_with_amsterdamumcdb(amsterdam):
    ucum_by_id = dict(amsterdam.filter(domain_id="Unit").select("concept_id", "concept_code").rows())
    units = [unit for unit in list_standard_units() if str(unit.omop) in ucum_by_id]
    assert len(units) > 35
    assert [unit for unit in units if unit.ucum != ucum_by_id[str(unit.omop)]] == []


def test_main_items_of_amsterdamumcdb_are_mapped(amsterdam):
    expected = {
        "Hartfrequentie": "heart_rate",
        "ABP gemiddeld": "map",
        "Saturatie (Monitor)": "spo2",
        "Temp Bloed": "temperature",
        "UrineCAD": "urine_output",
        "Kreatinine (bloed)": "creatinine",
        "Ureum (bloed)": "bun",
        "Glucose (bloed)": "glucose",
        "Hb (bloed)": "hemoglobin",
        "Thrombo's (bloed)": "platelets",
        "Bilirubine (bloed)": "bilirubin",
    }
    codes = load_omop_codes()["measurement"]
    for item, concept in expected.items():
        ids = amsterdam.filter(source_code_description=item, domain_id="Measurement")["concept_id"]
        assert {rule.concept for code in ids for rule in codes.get_rules(code)} == {concept}, item


def test_facts_of_other_sources_keep_their_stored_form():
    assert "lab_delay" not in SourceFacts(name="table").model_dump_json()
    assert SourceFacts(name="omop", lab_delay="4h").model_dump()["lab_delay"] == "4h"
