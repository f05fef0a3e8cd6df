"""OMOP tables in CSV files with other separators and decimal marks."""

import pytest

from icuflow.errors import IcuflowError
from tests.sources.reading import read_source

TABLES = {
    "person": "person_id|gender_concept_id|year_of_birth\n1|8507|1950\n",
    "visit_occurrence": (
        "visit_occurrence_id|person_id|visit_concept_id|visit_start_datetime|visit_end_datetime\n"
        "11|1|32037|2024-01-01 08:00:00|2024-01-05 09:00:00\n"
    ),
    "measurement": (
        "person_id|measurement_concept_id|measurement_datetime|value_as_number|unit_concept_id\n"
        "1|3016723|2024-01-02 14:05:00|1.25|8840\n"
    ),
}


def read_values(directory, separator, written_mark, **settings):
    for name, text in TABLES.items():
        (directory / f"{name}.csv").write_text(text.replace("|", separator).replace(".", written_mark))
    return read_source("omop", directory, **settings).events.select("concept", "value").rows()


def test_a_concept_id_may_follow_a_space(tmp_path):
    assert read_values(tmp_path, ", ", ".") == [("creatinine", 1.25)]


def test_a_decimal_comma_needs_decimal_mark(tmp_path):
    with pytest.raises(IcuflowError, match=r"line 2, column 'value_as_number'.*decimal_mark"):
        read_values(tmp_path, ";", ",")
