import polars as pl
import pytest

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import CodeMap
from icuflow.concepts.dictionary import Concept, load_dictionary

DICTIONARY = load_dictionary({"scvo2": Concept(unit="%", range=(1, 100), rescue=("fraction",))})
CLEANER = EventCleaner(CodeMap(), DICTIONARY, accepts_concept_names=True)


@pytest.mark.parametrize("unit", [None, "%"])
@pytest.mark.parametrize("concept", ["spo2", "sao2", "svo2", "fio2", "scvo2"])
def test_fraction_of_one_is_100_percent_in_ingest_and_serving(concept, unit):
    values, expected = [0.97, 1.0, 97.0], [97, 100, 97]
    rows = pl.DataFrame({"code": concept, "unit": pl.Series([unit] * 3, dtype=pl.String), "value": values})
    cleaned = CLEANER.clean_rows(rows.with_row_index("index"))
    assert cleaned.events.sort("index")["value"].to_list() == expected
    assert cleaned.row_counts.rescued == {concept: 2}
    assert CLEANER.clean_values(rows).sort("row")["value"].to_list() == expected


@pytest.mark.parametrize("name", [name for name, concept in DICTIONARY.items() if concept.rescue])
def test_range_limits_in_a_rescue_unit_are_rescued(name):
    concept = DICTIONARY[name]
    for conversion in map(concept.find_conversion, concept.rescue):
        for limit in concept.range:
            number = round((limit - conversion.offset) / conversion.scale, 9)
            value = CLEANER.clean_values(pl.DataFrame({"code": name, "value": number}))["value"].item()
            assert value == pytest.approx(100 if number == 1 and concept.unit == "%" else limit)
