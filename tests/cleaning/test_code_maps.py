import re

import polars as pl
import pytest

from icuflow.cleaning.code_maps import CodeMap, load_code_maps
from icuflow.concepts.dictionary import load_dictionary
from icuflow.errors import IcuflowError
from icuflow.settings import list_builtin_configs
from icuflow.sources.concept_listing import MAPPED_SOURCES

CONCEPTS = load_dictionary()


@pytest.mark.parametrize("source", MAPPED_SOURCES)
def test_builtin_maps_use_known_concepts_and_convertible_units(source):
    for codes in load_code_maps(source).values():
        codes.validate_rules(CONCEPTS)
        assert codes.concepts


def test_mimic_iv_maps_at_least_100_concepts():
    assert len({name for codes in load_code_maps("mimic-iv").values() for name in codes.concepts}) >= 100


@pytest.mark.parametrize(
    ("source", "items", "lab_items"),
    [("mimic-iv", "icu/d_items", "hosp/d_labitems"), ("mimic-iii", "D_ITEMS", "D_LABITEMS")],
)
def test_every_id_matches_its_label_and_table_in_the_demo_dictionary(real_data, source, items, lab_items):
    def read_table(name):
        return pl.read_csv(real_data / f"{source}-demo/{name}.csv.gz", infer_schema=False)

    blood_items = (
        read_table(lab_items)
        .filter(pl.col("fluid").str.to_lowercase() == "blood")
        .with_columns(linksto=pl.lit("labevents"))
    )
    entries = pl.concat(table.select("itemid", "label", "linksto") for table in (read_table(items), blood_items))
    published = {item: (label, table) for item, label, table in entries.iter_rows()}
    comments = dict(
        re.findall(r"^ +(\d+):.* # (.+)$", list_builtin_configs("sources")[source].read_text("utf-8"), re.MULTILINE)
    )
    tables = {code: name for name, codes in load_code_maps(source).items() for code in codes.codes}
    inherited = {code for codes in load_code_maps("mimic-iv").values() for code in codes.codes}
    assert set(comments) == set(tables) - (inherited if source == "mimic-iii" else set())
    for code, comment in comments.items():
        label, table = published[code]
        assert (label.strip(), table.removesuffix("_mv")) == (comment, tables[code]), code


def test_ids_shared_with_mimic_iv_are_blood_tests_in_mimic_iii(real_data):
    lab_items = pl.read_csv(real_data / "mimic-iii-demo/D_LABITEMS.csv.gz", infer_schema=False)
    mapped = lab_items.filter(pl.col("itemid").is_in(list(load_code_maps("mimic-iii")["labevents"].codes)))
    assert set(mapped["fluid"].str.to_lowercase()) == {"blood"}


def test_listed_codes_precede_patterns_and_the_first_pattern_applies():
    codes = CodeMap.parse({"codes": {7: "sbp", "BP dia": "dbp"}, "patterns": {"bp m*": "map", "bp*": "sbp"}}, "test")
    concepts = [[rule.concept for rule in codes.get_rules(code)] for code in ("7", "BP dia", "BP Mean", "BP", "Pulse")]
    assert concepts == [["sbp"], ["dbp"], ["map"], ["sbp"], []]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"HR": "heartrate"}, "did you mean 'heart_rate'"),
        ({"HR": {"concept": "heart_rate", "unit": "kg"}}, "cannot be converted"),
        ({"HR": {"concept": "heart_rate", "units": "bpm"}}, "did you mean 'unit'"),
        ({"HR": {"concept": "heart_rate", "lasts": "1h"}}, "not an episode"),
        ({"V": {"concept": "ventilation", "text": {False: 0}}}, "put quotes around"),
    ],
)
def test_invalid_map_error_names_the_correction(codes, message):
    with pytest.raises(IcuflowError, match=message):
        CodeMap.parse({"codes": codes}, "test").validate_rules(CONCEPTS)
