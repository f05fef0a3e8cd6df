"""A small hospital's export, with sentinel ids and values that a test can search for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

STAY_PREFIX, PATIENT_PREFIX = "zqstay", "zqperson"
PLANTED_NOTE = "zqnote"
PLANTED_VALUE = 187.654321
SITES = ("MICU", "<script>alert(1)</script>", "=1+1")

STUDY = {
    "name": "small",
    "samples": {"every": "6h"},
    "features": [
        {"attributes": ["age", "sex", "emergency"]},
        {"concepts": ["heart_rate", "temperature", "shock_index"], "window": "6h", "statistics": ["mean"], "lags": 1},
        {"concepts": ["lactate", "urine_output", "norepinephrine"], "window": "stay", "statistics": ["last", "sum"]},
    ],
    "outcome": {"event": "hospital_death", "lookaheads": ["24h", "stay"]},
    "comparators": ["qsofa"],
    "models": [{"family": "xgboost", "settings": {"trees": 20}}],
    "evaluation": {"resamples": 100, "explanations": None},
}


@dataclass(frozen=True)
class Records:
    stays: pd.DataFrame
    events: pd.DataFrame

    def write(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.stays.to_csv(directory / "stays.csv", index=False)
        self.events.to_csv(directory / "events.csv", index=False)
        return directory

    def filter_known_at(self, time):
        """Return the export that the hospital would have produced at `time`."""
        stays = self.stays[self.stays["admit_time"] <= time]
        is_open = stays["discharge_time"] > time
        stays = stays.assign(**{name: stays[name].mask(is_open) for name in ("discharge_time", "death_time")})
        return Records(stays, self.events[self.events["known_time"].fillna(self.events["time"]) <= time])

    def build_request(self, samples):
        """Return a served model's input for `samples` (stay_id and hour), including each stay's later events."""
        events = self.events.astype(object).where(self.events.notna(), None).groupby("stay_id").agg(list)
        rows = samples.merge(self.stays, on="stay_id").join(events, on="stay_id")
        as_of = pd.to_datetime(rows["admit_time"]) + pd.to_timedelta(rows["hour"], "h")
        return rows.assign(as_of=as_of.astype(str))[["admit_time", "as_of", "age", "sex", "emergency", *events]]


def make_records(stay_count=240):
    random = np.random.default_rng(0)
    stay_rows, event_rows = [], []
    for index in range(stay_count):
        admit_time = pd.Timestamp("2031-01-01") + pd.Timedelta(hours=7 * index)
        severity, stay_hours = random.normal(), int(random.integers(20, 60))
        died = severity + random.normal(0, 0.8) > 0.6
        discharge_time = _format_time(admit_time, stay_hours)
        stay = {"stay_id": f"{STAY_PREFIX}{index}", "patient_id": f"{PATIENT_PREFIX}{index}"}
        stay |= {"site": SITES[index % 3], "admit_time": str(admit_time), "discharge_time": discharge_time}
        stay |= {"death_time": discharge_time if died else None, "age": int(60 + 8 * severity + random.normal(0, 8))}
        stay |= {"sex": ("female", "male")[index % 2], "emergency": bool(severity + random.normal() > 0)}
        stay_rows.append(stay | {"note": f"{PLANTED_NOTE}{index}"})
        event_rows += [
            {"stay_id": stay["stay_id"]} | row for row in _generate_events(random, admit_time, stay_hours, severity)
        ]
    return Records(pd.DataFrame(stay_rows), pd.DataFrame(event_rows))


def _generate_events(random, admit_time, stay_hours, severity):
    """Yield a stay's events, including another unit, an implausible value, a revised result and an infusion."""

    def make_event(concept, hour, value, known=None, end=None, **columns):
        times = {"time": hour, "known_time": known, "end_time": end}
        return (
            {"concept": concept, "value": value}
            | {key: _format_time(admit_time, event_hour) for key, event_hour in times.items()}
            | columns
        )

    for hour in np.arange(0.5, stay_hours, 3):
        yield make_event("heart_rate", hour, round(90 + 12 * severity + random.normal(0, 10)))
        yield make_event("sbp", hour, round(120 - 10 * severity + random.normal(0, 10)))
        yield make_event("temperature", hour, round(99 + severity + random.normal(), 1), unit="degF")
        yield make_event("urine_output", hour, max(0, round(150 - 40 * severity + random.normal(0, 40))))
    yield make_event("heart_rate", 2, 7000)
    yield make_event("lactate", 4, round(2 * np.exp(random.normal(0, 0.5)), 1), known=7, event_id="first")
    yield make_event("lactate", 4, round(2 * np.exp(0.5 * severity), 1), known=13, event_id="first")
    if severity > 0.5:
        yield make_event("norepinephrine", 3, round(0.1 * severity, 2), end=15)
    if severity > 2:
        yield make_event("heart_rate", 5, PLANTED_VALUE)


def _format_time(admit_time, hour):
    return None if hour is None else str(admit_time + pd.Timedelta(hours=hour))
