from datetime import datetime

import polars as pl
import pytest

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.event_times import read_event_times
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.concepts.dictionary import load_dictionary
from icuflow.durations import DAY, HOUR
from icuflow.sources.infection import fill_times_from_dates, transform_drug_orders


@pytest.mark.parametrize(
    ("drug", "route", "is_antibiotic"),
    [
        ("CefePIME", "IV", True),
        ("*NF* Ertapenem Sodium", None, True),
        ("ZOSYN 3.375 GRAM in NS 100 mL IVPB", "IVPB", True),
        ("Sulfameth/Trimethoprim DS", "PO/NG", True),
        ("Erythromycin", "BOTH EYES", False),
        ("Ciprofloxacin 0.3% Ophth Soln", None, False),
        ("Clindamycin", "TP", False),
        ("VANCOMYCIN CONSULT TO PHARMACY", "MISC", False),
        ("Pantoprazole", "IV", False),
        ("CEPHULAC", "PO", False),
    ],
)
def test_only_systemic_antibacterials_are_antibiotics(drug, route, is_antibiotic):
    rows = transform_drug_orders(pl.DataFrame({"code": [drug], "route": pl.Series([route], dtype=pl.String)}))
    events = EventCleaner(load_code_maps("mimic-iv")["prescriptions"], load_dictionary()).clean_rows(rows).events
    assert events["value"].to_list() == [1] * is_antibiotic


@pytest.mark.parametrize("dtypes", [{}, {"date": pl.Date}, {"date": pl.String, "time": pl.String}])
def test_a_row_without_a_time_counts_from_the_end_of_its_date(dtypes):
    rows = pl.DataFrame({"date": [datetime(1970, 1, 1)] * 2, "time": [datetime(1970, 1, 1, 9), None]}).cast(dtypes)
    times = read_event_times(fill_times_from_dates(rows), TimeFormat())[0]["time"]
    assert times.to_list() == [9 * HOUR, pytest.approx(DAY, abs=1000)]
