"""Episodes and scores that eICU charts in only one of its tables."""

import pytest

from tests.sources.published import DAY, EICU_NURSING_HEADER, get_timeline, write_csv, write_eicu_patients
from tests.sources.reading import read_source

HEADERS = {
    "treatment": "patientunitstayid treatmentoffset treatmentstring",
    "physicalExam": "patientunitstayid physicalexamoffset physicalexampath",
    "respiratoryCare": "patientunitstayid respcarestatusoffset airwaytype ventstartoffset priorventendoffset",
    "respiratoryCharting": "patientunitstayid respchartoffset respchartvaluelabel respchartvalue",
    "carePlanGeneral": "patientunitstayid cplitemoffset cplgroup cplitemvalue",
    "nurseCare": "patientunitstayid nursecareoffset nursecareentryoffset cellattribute cellattributevalue",
    "nurseAssessment": "patientunitstayid nurseassessoffset cellattribute cellattributevalue",
    "nurseCharting": EICU_NURSING_HEADER,
    "intakeOutput": "patientunitstayid intakeoutputoffset cellpath cellvaluenumeric dialysistotal",
}
EXAM_PREFIX = "notes/Progress Notes/Physical Exam/Physical Exam/"
FLOWSHEET_PREFIX = "flowsheet|Flowsheet Cell Labels|I&O|"
FOR_8_HOURS, FOR_24_HOURS = [(60, 1), (540, 0)], [(60, 1), (60 + DAY, 0)]


@pytest.fixture
def read_tables(tmp_path):
    def write_and_read(**tables):
        write_eicu_patients(tmp_path, {})
        for name, rows in tables.items():
            write_csv(tmp_path, name, HEADERS[name], [(100, *row) for row in rows])
        return read_source("eicu", tmp_path)

    return write_and_read


@pytest.mark.parametrize(
    ("path", "concept", "expected"),
    [
        ("cardiovascular|shock|vasopressors|norepinephrine > 0.1 micrograms/kg/min", "vasopressors", FOR_24_HOURS),
        ("cardiovascular|shock|inotropic agent|dopamine  5-15 micrograms/kg/min", "vasopressors", FOR_24_HOURS),
        ("surgery|cardiac therapies|vasopressors", "vasopressors", FOR_24_HOURS),
        ("cardiovascular|shock|inotropic agent|digoxin", "vasopressors", []),
        ("surgery|pulmonary therapies|mechanical ventilation", "ventilation", FOR_24_HOURS),
        ("pulmonary|ventilation and oxygenation|ventilator weaning", "ventilation", FOR_24_HOURS),
        ("pulmonary|ventilation and oxygenation|mechanical ventilation|non-invasive ventilation", "ventilation", []),
        ("pulmonary|ventilation and oxygenation|oxygen therapy (< 40%)", "supplemental_oxygen", FOR_24_HOURS),
        ("renal|electrolyte correction|treatment of hyperkalemia|dialysis", "dialysis", FOR_24_HOURS),
        ("renal|procedures/radiology|insertion of venous catheter for hemodialysis", "dialysis", []),
    ],
)
def test_treatment_entry_starts_an_episode(read_tables, path, concept, expected):
    assert get_timeline(read_tables(treatment=[(60, path)]), concept) == expected


@pytest.mark.parametrize(
    ("table", "row", "concept", "expected"),
    [
        ("physicalExam", [EXAM_PREFIX + "Neurologic/GCS/14"], "gcs", [(60, 14)]),
        ("physicalExam", [EXAM_PREFIX + "Pulmonary/Airway/intubated"], "ventilation", FOR_24_HOURS),
        ("physicalExam", [EXAM_PREFIX + "Pulmonary/Airway/not intubated"], "ventilation", [(60, 0)]),
        ("respiratoryCare", ["Oral ETT", 0, 0], "ventilation", FOR_8_HOURS),
        ("respiratoryCare", ["Oral ETT", 0, 0], "intubated", [(60, 1)]),
        ("respiratoryCare", [None, -200, 0], "ventilation", FOR_8_HOURS),
        ("respiratoryCare", [None, 90, 0], "ventilation", []),
        ("respiratoryCharting", ["RT Vent On/Off", "Continued"], "ventilation", FOR_8_HOURS),
        ("respiratoryCharting", ["NIV Setting EPAP", 5], "noninvasive_ventilation", FOR_8_HOURS),
        ("respiratoryCharting", ["Exhaled TV (patient)", 0.52], "tidal_volume", [(60, 520)]),
        ("carePlanGeneral", ["Ventilation", "Ventilated - chronic dependency"], "ventilation", FOR_24_HOURS),
        ("nurseCare", [70, "Airway Type", "Nasal ETT"], "ventilation", FOR_8_HOURS),
        ("nurseAssessment", ["Speech", "ET/Trach"], "intubated", [(60, 1)]),
        ("nurseCharting", [70, "MAP (mmHg)", "Value", 65], "map", [(60, 65)]),
        ("nurseCharting", [70, "Arterial Line MAP (mmHg)", "Value", 65], "map", [(60, 65)]),
        ("nurseCharting", [70, "Best Motor Response", "Value", "5-->(M5) localizes pain"], "gcs_motor", [(60, 5)]),
        ("nurseCharting", [70, "O2 L/%", "O2 L/%", 2], "oxygen_flow", [(60, 2)]),
        ("nurseCharting", [70, "O2 L/%", "O2 L/%", 40], "oxygen_flow", []),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Output (ml)|Straight Cath", 400, 0], "urine_output", [(60, 400)]),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Output (ml)|Condom Catheter", 250, 0], "urine_output", [(60, 250)]),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Output (ml)|Urine Count", 1, 0], "urine_output", []),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Dialysis (ml)|Out", 2000, 0], "dialysis", FOR_8_HOURS),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Output (ml)|Stool", 1, -2000], "dialysis", FOR_8_HOURS),
        (
            "intakeOutput",
            [FLOWSHEET_PREFIX + "Intake (ml)|Crystalloids (ml)|DOPamine", 9, 0],
            "vasopressors",
            [(60, 1), (300, 0)],
        ),
        ("intakeOutput", [FLOWSHEET_PREFIX + "Intake (ml)|Crystalloids (ml)|DOPamine", 0, 0], "vasopressors", []),
    ],
)
def test_row_maps_to_its_concept(read_tables, table, row, concept, expected):
    assert get_timeline(read_tables(**{table: [(60, *row)]}), concept) == expected


def test_expired_unspecified_vasopressor_does_not_end_a_named_one(read_tables):
    path = "cardiovascular|shock|vasopressors"
    result = read_tables(treatment=[(0, path), (600, f"{path}|vasopressin")])
    assert get_timeline(result, "vasopressors") == [(0, 1), (600, 1), (DAY, 1), (600 + DAY, 0)]


def test_gcs_is_the_sum_of_the_exam_components(read_tables):
    paths = ["Eyes Score/3", "Verbal Score/4", "Motor Score/6", "Score/scored"]
    result = read_tables(physicalExam=[(60, f"{EXAM_PREFIX}Neurologic/GCS/{path}") for path in paths])
    assert get_timeline(result, "gcs") == [(60, 13)]


def test_respiratory_care_is_known_only_from_its_status_time(read_tables):
    events = read_tables(respiratoryCare=[(60, None, -200, 0), (300, None, 0, 120)]).events
    assert events.filter(concept="ventilation").select("hour", "known_hour", "value").rows() == [(1, 1, 1), (2, 5, 0)]


def test_extubation_ends_earlier_ventilation_evidence(read_tables):
    result = read_tables(
        treatment=[(60, "pulmonary|ventilation and oxygenation|mechanical ventilation")],
        respiratoryCare=[(120, "Oral ETT", 0, 0), (180, "No Artificial Airway", 0, 0)],
    )
    assert [minute for minute, value in get_timeline(result, "ventilation") if value] == [60, 120]


def test_temperature_in_both_scales_is_deduplicated(read_tables):
    rows = [(60, 70, "Temperature", "Temperature (C)", 38.3), (60, 70, "Temperature", "Temperature (F)", 100.9)]
    assert get_timeline(read_tables(nurseCharting=rows), "temperature") == [(60, 38.3)]


def test_bladder_irrigant_is_netted_from_later_urine_but_gastric_irrigant_is_not(read_tables):
    rows = [
        (60, "Intake (ml)|Generic Intake (ml)|Continuous Bladder Irrigation", 3000),
        (90, "Intake (ml)|Generic Intake (ml)|Gastric Tube Amount of Irrigant", 60),
        (120, "Output (ml)|Urine", 3200),
    ]
    result = read_tables(intakeOutput=[(minute, FLOWSHEET_PREFIX + path, value, 0) for minute, path, value in rows])
    assert get_timeline(result, "urine_output") == [(120, 200)]
