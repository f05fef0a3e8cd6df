import polars as pl
import pytest

from icuflow.sources.mimic.mimic_iii import MARKED_AS_ERROR, ORDER_REWRITTEN
from tests.sources.published import (
    MIMIC_CHART_HEADER,
    MIMIC_LAB_HEADER,
    EventCase,
    get_timeline,
    to_datetime,
    write_csv,
    write_mimic_iii,
)
from tests.sources.reading import read_source


@pytest.fixture
def read_table(tmp_path):
    def write_and_read(name, header, rows, other_events=()):
        write_mimic_iii(tmp_path, other_events)
        write_csv(tmp_path, name, header, rows)
        return read_source("mimic-iii", tmp_path)

    return write_and_read


def make_chart_row(item, number, text=None, unit=None, minute=30, stay=100, error=None):
    return 1, 10, stay, item, to_datetime(minute), None, text, number, unit, error


def test_carevue_and_metavision_items_agree(read_table):
    rows = [
        make_chart_row(678, 98.6, unit="Deg. F"),
        make_chart_row(223761, 98.6, unit="?F", minute=60),
        make_chart_row(190, 1, unit="torr"),
    ]
    result = read_table("CHARTEVENTS", MIMIC_CHART_HEADER, rows)
    assert (result.get_values("temperature"), result.get_values("fio2")) == ([37, 37], [100])
    assert not result.row_counts.rescued


def test_errors_are_dropped_and_rows_without_a_stay_id_are_linked_by_patient(read_table):
    rows = [make_chart_row(211, 70, error=1), make_chart_row(211, 80, error=0), make_chart_row(211, 90, stay=None)]
    result = read_table("CHARTEVENTS", MIMIC_CHART_HEADER, rows)
    assert result.get_values("heart_rate") == [80, 90]
    assert result.row_counts.dropped[MARKED_AS_ERROR] == 1


@pytest.mark.parametrize(
    ("eye", "motor", "verbal", "text"), [(184, 454, 723, "1.0 ET/Trach"), (220739, 223901, 223900, "No Response-ETT")]
)
def test_intubated_patient_has_gcs_components_and_a_flag_but_no_gcs_of_15(read_table, eye, motor, verbal, text):
    result = read_table(
        "CHARTEVENTS",
        MIMIC_CHART_HEADER,
        [make_chart_row(eye, 1), make_chart_row(motor, 1), make_chart_row(verbal, 1, text)],
    )
    assert (get_timeline(result, "gcs"), get_timeline(result, "intubated")) == ([(30, 3)], [(30, 1)])


def test_lab_result_copied_to_chartevents_is_deduplicated(read_table):
    copies = [make_chart_row(811, 120, minute=31), make_chart_row(220621, 120, minute=31)]
    assert read_table("CHARTEVENTS", MIMIC_CHART_HEADER, copies, [EventCase("glucose", 120)]).get_values("glucose") == [
        120
    ]


def test_only_an_arterial_gas_maps_to_ph(read_table):
    samples = {10: ["ART"], 20: ["VEN"], 30: [], 40: ["ART", "VEN"]}
    rows = [(1, 10, 50820, to_datetime(minute), None, 6.75, "units") for minute in samples]
    rows += [
        (1, 10, 50800, to_datetime(minute), specimen_type, None, None)
        for minute, specimen_types in samples.items()
        for specimen_type in specimen_types
    ]
    result = read_table("LABEVENTS", MIMIC_LAB_HEADER, rows)
    assert (get_timeline(result, "ph"), get_timeline(result, "venous_ph")) == ([(10, 6.75)], [(20, 6.75)])


def test_carevue_rate_persists_until_a_stop_row(read_table):
    rows = [
        (1, 100, 30120, to_datetime(0), 0.1, "mcgkgmin", None),
        (1, 100, 30120, to_datetime(60), 0.1, "mcgkgmin", "D/C'd"),
    ]
    result = read_table("INPUTEVENTS_CV", "SUBJECT_ID ICUSTAY_ID ITEMID CHARTTIME RATE RATEUOM STOPPED", rows)
    assert get_timeline(result, "norepinephrine") == [(0, 0.1), (60, 0)]
    assert get_timeline(result, "vasopressors") == [(0, 1), (60, 0)]


def test_rewritten_infusions_are_excluded_from_the_vasoactive_score(read_table, tmp_path):
    rows = [
        (1, 100, 221906, to_datetime(0), to_datetime(60), 0.1, "mcg/kg/min", "FinishedRunning"),
        (1, 100, 222315, to_datetime(0), to_datetime(60), 2.4, "units/hour", "FinishedRunning"),
        (1, 100, 221906, to_datetime(0), to_datetime(600), 0.5, "mcg/kg/min", "Rewritten"),
    ]
    header = "SUBJECT_ID ICUSTAY_ID ITEMID STARTTIME ENDTIME RATE RATEUOM STATUSDESCRIPTION"
    write_csv(tmp_path, "INPUTEVENTS_MV", header, rows)
    result = read_table("CHARTEVENTS", MIMIC_CHART_HEADER, [make_chart_row(226512, 80, minute=0)])
    assert get_timeline(result, "vasoactive_inotropic_score") == [(0, pytest.approx(15)), (60, 0)]
    assert result.row_counts.dropped[ORDER_REWRITTEN] == 1


def test_columns_are_read_by_name_and_optional_ones_may_be_absent(read_table):
    result = read_table(
        "CHARTEVENTS", "valuenum charttime itemid icustay_id subject_id", [(80, to_datetime(30), 211, 100, 1)]
    )
    assert result.get_values("heart_rate") == [80]
    assert "dopamine" in result.extract.missing["inputevents_cv"]


def test_demo_has_expected_counts_and_no_unknown_unit(real_data):
    result = read_source("mimic-iii", real_data / "mimic-iii-demo")
    stays = result.stays
    assert (len(stays), stays["patient_id"].n_unique()) == (136, 100)
    assert stays.filter("died")["admission_id"].n_unique() == 40
    assert set(stays["dbsource"]) == {"carevue", "metavision"}
    assert stays["age"].max() == 90
    assert 0 < result.row_counts.dropped[MARKED_AS_ERROR] <= 648  # the other error rows have unmapped items
    assert not result.row_counts.unknown_units
    heart_rates = result.events.filter(concept="heart_rate")
    assert heart_rates["stay_id"].n_unique() >= 130
    assert heart_rates.select((pl.col("known_hour") > pl.col("hour")).mean()).item() > 0.5
