from datetime import timedelta

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from tests.sources.exports import START, as_frame, format_hour, make_event_row, make_stay_row, to_hours, write_export
from tests.sources.published import assemble_result
from tests.sources.reading import read_source


def read_export(directory, stays=None, events=None, **settings):
    return read_source("table", write_export(directory, stays, events), **settings)


@pytest.mark.parametrize(
    ("concept", "unit", "raw_values", "expected"),
    [
        ("temperature", "°C", [98.6, 37, 560], [37, 37]),
        ("fio2", None, [0.4, 40, 1, 1000], [40, 40, 100]),
        ("resp_rate", None, [18, 20, 7000400], [18, 20]),
        ("temperature", None, [30], [30]),
        ("ph", None, [6.75], [6.75]),
        ("ph\0", None, [7.1], [7.1]),
        ("creatinine", "MG/DL", [18], [18]),
        ("creatinine", "furlongs", [1], []),
        ("urine_output", None, [0, None], [0]),
        ("Troponin_T", None, ["<0.01", "haemolysed", "inf"], [0.01]),
    ],
)
def test_values_are_cleaned_and_every_row_is_counted(tmp_path, concept, unit, raw_values, expected):
    result = read_export(
        tmp_path, events=[make_event_row(concept, value, hour, unit=unit) for hour, value in enumerate(raw_values)]
    )
    assert result.get_values(concept.lower().strip("\0")) == expected
    assert (result.row_counts.read, result.row_counts.dropped.total()) == (
        len(raw_values),
        len(raw_values) - len(expected),
    )


def test_result_is_known_at_known_time_but_never_before_it_is_charted(tmp_path):
    events = [
        make_event_row(hour=1, known_time=format_hour(2.5)),
        make_event_row(hour=3, known_time=format_hour(2)),
        make_event_row(hour=4),
    ]
    assert read_export(tmp_path, events=events).events["known_hour"].to_list() == [2.5, 3, 4]


def test_versions_of_one_result_share_a_result_id(tmp_path):
    events = [
        make_event_row(value=value, event_id=name) for value, name in [(70, "x"), (71, "x"), (72, "y"), (73, None)]
    ]
    first, second, unrelated, without_id = read_export(tmp_path, events=events).raw_events.sort("value")["result"]
    assert first == second != unrelated
    assert without_id is None


def test_rows_without_a_stay_or_a_time_are_counted(tmp_path):
    row_counts = read_export(
        tmp_path,
        events=[make_event_row(), make_event_row(stay_id="z"), make_event_row(time=None), make_event_row("hr")],
    ).row_counts
    assert row_counts.dropped == {"stay not among the stays": 1, "no time": 1, "code not mapped": 1}


def test_unparsable_time_error_names_the_file_line_and_column(tmp_path):
    with pytest.raises(
        IcuflowError, match=r"events.csv, line 3, column 'known_time': this is not a time"
    ) as error_info:
        read_export(tmp_path, events=[make_event_row(), make_event_row(known_time="Mrs Smith")])
    assert "Smith" not in str(error_info.value)


@pytest.mark.parametrize(
    ("rows", "died"),
    [
        ([{}, {"discharge_time": None}], [False, None]),
        ([{"hospital_discharge_time": format_hour(60)}, {"hospital_discharge_time": None}], [False, None]),
        ([{"died": 1}, {"died": None}], [True, False]),
        ([{"died": 0}, {"died": None}], [False, None]),
        ([{"died": 0}, {"died": 0, "discharge_time": None}], [False, None]),
    ],
)
def test_only_patients_known_to_be_discharged_alive_are_survivors(tmp_path, rows, died):
    assert (
        read_export(tmp_path, [make_stay_row("a") | rows[0], make_stay_row("b") | rows[1]]).stays["died"].to_list()
        == died
    )


def test_other_columns_become_typed_attributes_and_discharge_attributes_are_hindsight(tmp_path):
    attributes = {
        "BMI (kg)": 21.5,
        "copd": "yes",
        "postcode": "0123",
        "intubated_at": format_hour(2),
        "values": "x",
        "icu_los": 2,
    }
    result = read_export(tmp_path, [make_stay_row(**attributes)])
    row = result.stays.row(0, named=True)
    assert (row["bmi_kg"], row["copd"], row["postcode"], row["values_attribute"]) == (21.5, True, "0123", "x")
    assert to_hours(row["intubated_at"]) == 2
    assert "icu_los" in result.extract.facts.hindsight
    assert "copd" not in result.extract.facts.hindsight


def test_typed_parquet_equals_csv(tmp_path):
    stays, events = (
        [make_stay_row("7", death_time=format_hour(30))],
        [make_event_row(stay_id="7", value=7.33, concept="ph")],
    )
    times = pl.col("^.*time$").str.to_datetime(time_unit="ns")
    as_frame(stays).with_columns(times, pl.col("stay_id", "age").cast(int)).write_parquet(tmp_path / "stays.parquet")
    typed_events = (
        as_frame(events).with_columns(times).cast({"stay_id": float, "value": pl.Float32, "concept": pl.Categorical})
    )
    typed_events.write_parquet(tmp_path / "events.parquet")
    from_parquet, from_csv = read_source("table", tmp_path), read_export(tmp_path / "csv", stays, events)
    assert from_parquet.stays.equals(from_csv.stays)
    assert from_parquet.events.equals(from_csv.events)


def test_missing_column_is_rejected_with_a_suggestion(tmp_path):
    row = make_stay_row(admittime=format_hour(0))
    del row["admit_time"]
    with pytest.raises(IcuflowError, match=r"stays.csv has no column 'admit_time'. Is 'admittime' meant\?"):
        read_export(tmp_path, [row])


MAPPING = """
settings: {date_order: day_first, decimal_mark: ","}
stays:
  table: Aufenthalte
  join: [{table: Personen, by: {PID: Nr}}]
  columns:
    stay_id: Fall
    patient_id: PID
    admit_time: [Datum, Zeit]
    discharge_time: Ende
    sex: Geschlecht
    died: Status
    ward: Ziel
  values:
    sex: {1: M, 2: F}
    died: {verstorben: true, "*": false}
  hindsight: [ward]
events:
  - table: Labor
    columns: {patient_id: PID, time: Abnahme, concept: Code, value: Wert}
    codes:
      KREA: {concept: creatinine, unit: µmol/L}
      PCT2: presepsin
  - table: Kurve
    layout: wide
    columns: {stay_id: Fall, time: Stunde}
    offsets: hours
    interval: 1h
    codes: {HF: heart_rate}
concepts:
  presepsin: {unit: pg/mL, range: [0, 20000]}
"""
FILES = {
    "Aufenthalte.csv": "Fall;PID;Datum;Zeit;Ende;Status;Ziel;Name\n"
    "a;p;01/01/2024;08:00;02/01/2024 08:00;entlassen;3B;Erika\n"
    "b;p;02/01/2024;20:00;05/01/2024 00:00;Verstorben;;Erika\n",
    "Personen.csv": "Nr;Geschlecht;age\np;2;70,5\n",
    "Labor.csv": "PID;Abnahme;Code;Wert\np;02/01/2024 06:00;KREA;176,8\np;03/01/2024 20:00;PCT2;1.200\n",
    "Kurve.csv": "Fall;Stunde;HF;SBP;Notiz\na;0;80;;ruhig\na;1;;120;\n",
    "mapping.yaml": MAPPING,
}


@pytest.fixture
def export_directory(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def test_mapping_file_reads_only_the_stay_columns_that_it_names(export_directory):
    result = read_source("table", export_directory, mapping=export_directory / "mapping.yaml")
    assert result.stays.select("age", "sex", "died", "ward").rows() == [
        (70.5, "F", False, "3B"),
        (70.5, "F", True, None),
    ]
    assert result.stays["admit_time"][0].replace(tzinfo=None) == START + timedelta(hours=8)
    assert "name" not in result.stays.columns
    assert "ward" in result.extract.facts.hindsight


def test_mapping_file_reads_long_and_wide_events(export_directory):
    result = read_source("table", export_directory, mapping=export_directory / "mapping.yaml")
    assert result.events.select("stay_id", "concept", "hour", "known_hour", pl.col("value").round(2)).rows() == [
        ("a", "creatinine", 22, 22, 2),
        ("a", "heart_rate", 1, 1, 80),  # stamped at the start of its hour
        ("a", "sbp", 2, 2, 120),
        ("b", "creatinine", -14, -14, 2),  # also in the look-back of the next stay
        ("b", "presepsin", 24, 24, 1200),
    ]
    assert (result.row_counts.read, result.row_counts.added, result.row_counts.unmapped) == (5, 1, {"Notiz": 1})


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("{stay_id: Fall, time", "{patient_id: Fall, time", "needs stay_id"),
        ("layout: wide", "layuot: wide", "did you mean 'layout'"),
        ("{HF: heart_rate}", "{HF: hart_rate}", "did you mean 'heart_rate'"),
        ("{HF: heart_rate}", "{HFQ: heart_rate}", "did you mean 'hf'"),
        ("time: Stunde", "tme: Stunde", "did you mean 'time'"),
        ("unit: µmol/L", "unit: mmHg", "cannot be converted"),
        ("date_order: day_first", "date_order: dayfirst", "did you mean 'day_first'"),
        ("hindsight: [ward]", "hindsight: [wart]", "did you mean 'ward'"),
        ("patient_id: PID\n", "\n", "no column 'patient_id'"),
        (', "*": false', "", "Aufenthalte.csv, line 2, column 'Status'"),
    ],
)
def test_invalid_mapping_is_rejected_naming_the_key(export_directory, valid_text, invalid_text, message):
    (export_directory / "mapping.yaml").write_text(MAPPING.replace(valid_text, invalid_text), encoding="utf-8")
    with pytest.raises(IcuflowError, match=message):
        read_source("table", export_directory, mapping=export_directory / "mapping.yaml")


def test_hourly_eicu_demo_needs_only_its_mapping_file(real_data):
    result = read_source("table", real_data / "eicu-demo-hourly", mapping="eicu-demo-hourly")
    patients = pl.read_csv(real_data / "eicu-demo/patient.csv.gz", infer_schema=False)
    dead_stay_ids = patients.filter(hospitaldischargestatus="Expired")["patientunitstayid"]
    assert len(result.stays) == 2267
    assert set(result.stays.filter("died")["stay_id"]) == set(dead_stay_ids) & set(result.stays["stay_id"])
    assert result.events["concept"].n_unique() == 48
    assert result.events["known_hour"].min() == 1


@pytest.mark.parametrize("token", ["NA", "NULL", "\\N"])
def test_missing_value_tokens_equal_empty_cells(tmp_path, token):
    def read_with_cell(cell):
        stays = [
            make_stay_row(death_time=cell, admission_id=cell),
            make_stay_row("b", 900, 950, patient_id="p-a", admission_id=cell),
        ]
        stays[1]["death_time"] = format_hour(950)
        events = [make_event_row(value=value, hour=value / 10, unit=cell, event_id=cell) for value in (70, 80)]
        (tmp_path / str(cell is None)).mkdir()
        return read_export(tmp_path / str(cell is None), stays=stays, events=events)

    with_token, with_nulls = read_with_cell(token), read_with_cell(None)
    assert with_token.normalized_stays.stays.equals(with_nulls.normalized_stays.stays)
    assert with_token.normalized_stays.stays["died"].to_pylist() == [False, True]
    assert with_token.raw_events.equals(with_nulls.raw_events) and len(with_nulls.raw_events) == 2


def test_rate_is_divided_by_the_weight_on_its_row(tmp_path):
    result = read_export(tmp_path, events=[make_event_row("norepinephrine", 8, unit="mcg/min", weight=80)])
    assert result.get_values("norepinephrine") == [0.1]


def test_equal_amounts_under_adjacent_codes_are_both_kept(tmp_path):
    mapping = {"events": {"codes": dict.fromkeys(["226560", "226561"], "urine_output")}}
    result = read_export(tmp_path, events=[make_event_row("226560", 50), make_event_row("226561", 50)], mapping=mapping)
    assert assemble_result(result).kept == 2


def test_text_rule_matches_none_but_not_other_missing_value_tokens(tmp_path):
    mapping = {"events": {"codes": {"eyes": {"concept": "gcs_eye", "text": {"None": 1, "*": 4}}}}}
    events = [make_event_row("eyes", text, hour) for hour, text in enumerate(["None", "Open", "NA"])]
    result = read_export(tmp_path, events=[*events, make_event_row("heart_rate", "None")], mapping=mapping)
    assert result.events["value"].to_list() == [1, 4]
