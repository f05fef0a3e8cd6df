"""Writes one small, fictional stay in the layout of each published database."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from icuflow.durations import MINUTE
from icuflow.timelines.assemble import assemble_timelines
from icuflow.timelines.batch import Timelines, get_timestamps

ADMIT_TIME = datetime(2150, 1, 1, 14)
DAY = 24 * 60


def to_datetime(minute):
    return None if minute is None else ADMIT_TIME + timedelta(minutes=minute)


def write_csv(directory, name, header, rows):
    """Write `rows` to `name`.csv in `directory`. `header` lists the column names, separated by spaces."""
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    pl.DataFrame(cells, dict.fromkeys(header.split(), pl.String), orient="row").write_csv(directory / f"{name}.csv")


@dataclass(frozen=True)
class EventCase:
    """Times are minutes since admission."""

    concept: str
    value: float
    minute: int = 30
    store_minute: int | None = None
    unit: str | None = None


@dataclass(frozen=True)
class StayCase:
    """A two-day ICU stay in a twelve-day admission."""

    died: bool = False
    masked_age: bool = False


SURVIVOR = StayCase()

MIMIC_CHART = {"heart_rate": 220045, "resp_rate": 220210, "temperature": 223762, "fio2": 223835}
MIMIC_LABS = {"glucose": 50931, "creatinine": 50912, "lactate": 50813}
MIMIC_OUTPUT = {"urine_output": 226559}
MIMIC_CHART_HEADER = "SUBJECT_ID HADM_ID ICUSTAY_ID ITEMID CHARTTIME STORETIME VALUE VALUENUM VALUEUOM ERROR"
MIMIC_LAB_HEADER = "SUBJECT_ID HADM_ID ITEMID CHARTTIME VALUE VALUENUM VALUEUOM"


def write_mimic_iii(directory, rows=(), stay=SURVIVOR):
    birth_date = datetime(1850 if stay.masked_age else 2090, 1, 1)
    write_csv(directory, "PATIENTS", "SUBJECT_ID GENDER DOB EXPIRE_FLAG", [(1, "F", birth_date, 1)])
    header = "SUBJECT_ID HADM_ID ADMITTIME DISCHTIME DEATHTIME HOSPITAL_EXPIRE_FLAG"
    write_csv(directory, "ADMISSIONS", header, [(1, 10, to_datetime(-60), to_datetime(12 * DAY), None, int(stay.died))])
    header = "SUBJECT_ID HADM_ID ICUSTAY_ID FIRST_CAREUNIT INTIME OUTTIME"
    write_csv(directory, "ICUSTAYS", header, [(1, 10, 100, "MICU", to_datetime(0), to_datetime(2 * DAY))])
    chart_rows = [
        (
            *(1, 10, 100, MIMIC_CHART[row.concept]),
            *(to_datetime(row.minute), to_datetime(row.store_minute)),
            *(row.value, row.value, row.unit, None),
        )
        for row in rows
        if row.concept in MIMIC_CHART
    ]
    write_csv(directory, "CHARTEVENTS", MIMIC_CHART_HEADER, chart_rows)
    labs = [
        (1, None, MIMIC_LABS[row.concept], to_datetime(row.minute), row.value, row.value, row.unit)
        for row in rows
        if row.concept in MIMIC_LABS
    ]
    write_csv(directory, "LABEVENTS", MIMIC_LAB_HEADER, labs)
    urine = [(1, 10, 100, 40055, to_datetime(row.minute), row.value) for row in rows if row.concept in MIMIC_OUTPUT]
    write_csv(directory, "OUTPUTEVENTS", "SUBJECT_ID HADM_ID ICUSTAY_ID ITEMID CHARTTIME VALUE", urine)


EICU_NURSING = {"heart_rate": "Heart Rate", "resp_rate": "Respiratory Rate", "temperature": "Temperature (C)"}
EICU_LABS = {"glucose": "glucose", "creatinine": "creatinine", "lactate": "lactate", "fio2": "FiO2"}
EICU_NURSING_HEADER = (
    "patientunitstayid nursingchartoffset nursingchartentryoffset "
    "nursingchartcelltypevallabel nursingchartcelltypevalname nursingchartvalue"
)
EICU_PATIENT = {
    "patientunitstayid": 100,
    "patienthealthsystemstayid": 10,
    "uniquepid": "001-1",
    "hospitalid": 7,
    "gender": "Female",
    "age": 60,
    "admissionheight": None,
    "admissionweight": None,
    "hospitaladmitoffset": -60,
    "unitdischargeoffset": 2 * DAY,
    "hospitaldischargeoffset": 12 * DAY,
    "unitdischargestatus": "Alive",
    "hospitaldischargestatus": "Alive",
    "hospitaldischargelocation": None,
    "apacheadmissiondx": None,
}


def write_eicu_patients(directory, *overrides):
    write_csv(
        directory, "patient", " ".join(EICU_PATIENT), [(EICU_PATIENT | override).values() for override in overrides]
    )


def write_eicu(directory, rows=(), stay=SURVIVOR):
    status = "Expired" if stay.died else "Alive"
    write_eicu_patients(directory, {"age": "> 89" if stay.masked_age else 60, "hospitaldischargestatus": status})
    nursing = [
        (100, row.minute, row.store_minute, "Vital Signs", EICU_NURSING[row.concept], row.value)
        for row in rows
        if row.concept in EICU_NURSING
    ]
    write_csv(directory, "nurseCharting", EICU_NURSING_HEADER, nursing)
    labs = [
        (100, row.minute, row.store_minute, EICU_LABS[row.concept], row.value, row.unit)
        for row in rows
        if row.concept in EICU_LABS
    ]
    header = "patientunitstayid labresultoffset labresultrevisedoffset labname labresult labmeasurenamesystem"
    write_csv(directory, "lab", header, labs)
    path = "flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urine"
    urine = [(100, row.minute, path, row.value) for row in rows if row.concept == "urine_output"]
    write_csv(directory, "intakeOutput", "patientunitstayid intakeoutputoffset cellpath cellvaluenumeric", urine)


def write_meds_events(directory, events, subject=1):
    """Write `events` for `subject`. Each is a time and a code, then optionally a number and a text."""
    schema = {"time": pl.Datetime("us"), "code": pl.String, "numeric_value": pl.Float32, "text_value": pl.String}
    rows = pl.DataFrame([(*event, None, None)[:4] for event in events], schema, orient="row")
    (directory / "data/train").mkdir(parents=True, exist_ok=True)
    rows.sort("time").with_columns(subject_id=subject).write_parquet(directory / f"data/train/{subject}.parquet")


def make_meds_stay(stay=SURVIVOR):
    return [
        (None, "GENDER//F"),
        (datetime(1850 if stay.masked_age else 2090, 1, 1), "MEDS_BIRTH"),
        (to_datetime(0), "ICU_ADMISSION//MICU"),
        (to_datetime(2 * DAY), "ICU_DISCHARGE//MICU"),
        (to_datetime(12 * DAY), f"HOSPITAL_DISCHARGE//{'DIED' if stay.died else 'HOME'}"),
    ]


def write_meds(directory, rows=(), stay=SURVIVOR):
    items = MIMIC_CHART | MIMIC_LABS | MIMIC_OUTPUT
    events = [(to_datetime(row.minute), f"LAB//{items[row.concept]}//{row.unit or 'UNK'}", row.value) for row in rows]
    write_meds_events(directory, make_meds_stay(stay) + events)


WRITERS = {"mimic-iii": write_mimic_iii, "eicu": write_eicu, "meds": write_meds}


def assemble_result(result):
    return assemble_timelines(result.normalized_stays.stays, result.raw_events.to_arrow(), result.extract.dictionary)


def get_timeline(result, concept):
    """Return the first stay's (minute, value) pairs of `concept`, after all revisions."""
    rows = assemble_result(result).rows
    timelines = Timelines.from_rows(rows).as_charted()
    start, stop = timelines.get_series_bounds((concept,))[0, 0]
    minutes = (timelines.readings.time[start:stop] - get_timestamps(rows, "admit_time")[0]) / MINUTE
    return list(zip(minutes, timelines.readings.value[start:stop], strict=True))


def get_hours_after_admission(result, column):
    return result.stays.select((pl.col(column) - pl.col("admit_time")).dt.total_minutes() / 60).to_series().to_list()
