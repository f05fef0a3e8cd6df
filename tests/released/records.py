"""Generated `table` records behind the released fixtures, and the study that was trained on them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

STAY_COUNT, OPEN_STAY_COUNT = 100, 6
EXTRACT_TIME = datetime(2024, 3, 1)
STUDY = {
    "name": "released",
    "cohort": {"min_age": 18},
    "samples": {"every": "12h"},
    "features": [
        {"attributes": ["age", "sex", "admission_source", "hours_since_admission"]},
        {"scores": ["sofa", "saps2"]},
        {
            "concepts": ["heart_rate", "shock_index", "gcs", "pf_ratio", "lactate"],
            "window": "12h",
            "statistics": ["min", "max", "last"],
        },
        {"concepts": ["norepinephrine", "vasopressors", "ventilation"], "window": "12h", "statistics": ["max", "last"]},
    ],
    "outcome": {"event": "hospital_death", "lookaheads": ["48h"]},
    "comparators": ["sofa"],
    "calibration": "logistic",
    "models": [{"family": "xgboost", "settings": {"trees": 20, "early_stopping": 0, "colsample_bytree": 0.3}}],
    "evaluation": {
        "resamples": 50,
        "subgroups": [],
        "since_admission": None,
        "before_endpoint": None,
        "explanations": None,
    },
}
# concept: (interval in hours, mean, change for one unit of severity, minimum, maximum)
MEASUREMENTS = {
    "heart_rate": (4, 88, 10, 35, 190),
    "sbp": (4, 118, -10, 55, 210),
    "map": (4, 78, -7, 35, 140),
    "gcs_eye": (8, 3.5, -0.6, 1, 4),
    "gcs_verbal": (8, 4.2, -0.8, 1, 5),
    "gcs_motor": (8, 5.5, -0.7, 1, 6),
    "fio2": (12, 50, 12, 21, 100),
    "pao2": (12, 105, -18, 45, 400),
    "platelets": (24, 190, -45, 10, 600),
    "urine_output": (6, 380, -90, 0, 1200),
}


def generate_records():
    """Return the stays and events tables. The last OPEN_STAY_COUNT stays are open at EXTRACT_TIME."""
    generator = np.random.default_rng(15)
    stays, events = [], []
    for index in range(STAY_COUNT):
        is_open = index >= STAY_COUNT - OPEN_STAY_COUNT
        severity, hour_count = generator.normal(), int(generator.integers(26, 60))
        end_time = EXTRACT_TIME - timedelta(hours=0 if is_open else 12 * (STAY_COUNT - index))
        admit_time = end_time - timedelta(hours=hour_count)
        died = not is_open and severity + generator.normal() > 0.5
        stays.append(
            {
                "stay_id": f"stay-{index}",
                "patient_id": f"patient-{index}",
                "site": ("MICU", "SICU")[index % 2],
                "admit_time": admit_time,
                "discharge_time": None if is_open else end_time,
                "death_time": end_time if died else None,
                "updated_time": end_time,
                "age": 16 if index % 25 == 3 else int(np.clip(generator.normal(62 + 6 * severity, 12), 19, 89)),
                "sex": str(generator.choice(["F", "M"])),
                "admission_source": "emergency"
                if severity + generator.normal() > 0
                else ("ward", "surgery")[index % 3 % 2],
            }
        )
        events += _generate_events(generator, f"stay-{index}", admit_time, hour_count, severity, is_open)
    return pl.DataFrame(stays, infer_schema_length=None), pl.DataFrame(events, infer_schema_length=None)


def _generate_events(generator, stay_id, admit_time, hour_count, severity, is_open):
    events = []

    def add_event(concept, hour, value, delay_hours=0, end_hour=None, event_id=None):
        time = admit_time + timedelta(hours=hour)
        events.append(
            {
                "stay_id": stay_id,
                "concept": concept,
                "time": time,
                "value": float(value),
                "known_time": time + timedelta(hours=delay_hours),
                "end_time": None if end_hour is None else admit_time + timedelta(hours=end_hour),
                "event_id": event_id,
            }
        )

    for concept, (interval, mean, slope, minimum, maximum) in MEASUREMENTS.items():
        for hour in range(1, hour_count + 1, interval):
            add_event(concept, hour, np.clip(round(mean + slope * (severity + generator.normal())), minimum, maximum))
    for delay_hours in (2, 11):  # the second version becomes known after the sample at hour 12
        lactate = round(np.exp(0.6 + 0.4 * (severity + generator.normal())), 1)
        add_event("lactate", 3, lactate, delay_hours, event_id=f"{stay_id}-lactate")
    if severity + generator.normal() > 0.3:
        add_event("norepinephrine", 5, 0.05, end_hour=10)
        add_event("norepinephrine", 10, 0.2, end_hour=None if is_open else 20)
    if severity + generator.normal() > 0.3:
        add_event("ventilation", 7, 1, end_hour=None if is_open else 25)
        add_event("propofol", 7, 30, end_hour=22)
    return events


def write_exports(directory, stays, events):
    """The increment holds the last stays and every revised result. One event has no stay, and remains unmatched."""
    is_late = pl.col("stay_id").is_in(stays["stay_id"].tail(3).to_list())
    is_revision = pl.col("known_time") - pl.col("time") > pl.duration(hours=2)
    unmatched = events.head(1).with_columns(stay_id=pl.lit("stay-unmatched"), time=events["time"].max())
    exports = {
        "export": (stays.filter(~is_late), events.filter(~is_late, ~is_revision)),
        "increment": (
            stays.filter(is_late),
            pl.concat([events.filter(is_late | is_revision), unmatched.with_columns(known_time="time")]),
        ),
    }
    for name, (export_stays, export_events) in exports.items():
        (directory / name).mkdir()
        export_stays.write_parquet(directory / name / "stays.parquet")
        export_events.write_parquet(directory / name / "events.parquet")


def build_requests(stays, events):
    """Return a serving request for every fourth stay, as of hour 12 and hour 24, with its stay_id and hour."""
    requests = []
    for stay in stays.gather_every(4, offset=3).iter_rows(named=True):
        stay_events = events.filter(stay_id=stay["stay_id"]).drop("stay_id")
        arrays = stay_events.with_columns(pl.col(pl.Datetime).dt.strftime("%FT%T")).to_dict(as_series=False)
        attributes = {name: stay[name] for name in ("stay_id", "age", "sex", "admission_source")}
        for hour in (12, 24):
            times = {"admit_time": stay["admit_time"], "as_of": stay["admit_time"] + timedelta(hours=hour)}
            requests.append(
                attributes | {"hour": hour} | {key: time.isoformat() for key, time in times.items()} | arrays
            )
    return requests
