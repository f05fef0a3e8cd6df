"""Each built-in outcome on random stays, against a slow reference in exact arithmetic that shares no code with it."""

import random
from fractions import Fraction

import pytest

from tests.builders import make_event
from tests.labels.cohorts import label_stays, make_series

STAY_COUNT, LOOKAHEAD_HOURS = 40, 24
QUARTER = Fraction(1, 4)
pytestmark = pytest.mark.parametrize("seed", range(2))


def draw_series(generator, values, first_hour, last_hour, steps):
    series, hour = {}, Fraction(first_hour) + generator.choice(steps)
    while hour <= last_hour:
        series[hour] = Fraction(str(generator.choice(values)))
        hour += generator.choice(steps)
    return series


def draw_interval(generator, end_hour, probability):
    start_hour = generator.randrange(1, end_hour)
    return [(start_hour, start_hour + generator.randrange(1, 9))] * (generator.random() < probability)


def label_records(event, records):
    """Each record has its `end` hour, and for each concept a series or a list of intervals."""
    events = []
    for stay, record in enumerate(records):
        for concept, series in record.items():
            if isinstance(series, dict):
                events += make_series(concept, {hour: float(value) for hour, value in series.items()}, stay)
            elif concept != "end":
                events += [make_event(concept, start, 1, stay=stay, end=end) for start, end in series]
    return label_stays(event, events, [{"discharge_time": record["end"]} for record in records])


def assert_onsets_agree(stays, expected_onsets):
    assert stays.onsets == expected_onsets
    assert 3 <= expected_onsets.count(None) <= STAY_COUNT - 3
    for stay, onset in enumerate(expected_onsets):
        for hour, label in stays.get_labels(stay).items():
            assert onset is None or hour < onset
            assert (label == 1) == (onset is not None and onset <= hour + LOOKAHEAD_HOURS)


def has_creatinine_stage(series, hour, stage):
    value, earlier = series[hour], [(hour - other, series[other]) for other in series if other < hour]
    ratio = max((value / baseline for age, baseline in earlier if age <= 168), default=0)
    has_rise = any(value - baseline >= Fraction("0.3") for age, baseline in earlier if age <= 48)
    is_stage_1 = has_rise or ratio >= Fraction("1.5")
    return is_stage_1 if stage == 1 else ratio >= 2 or (is_stage_1 and value >= 4)


def is_oliguric(series, weights, hour, duration):
    hours = sorted((other for other in series if other <= hour), reverse=True)
    volume = 0
    for entry_hour, previous_hour in zip(hours, [*hours[1:], None], strict=True):
        is_first = previous_hour is None or entry_hour - previous_hour > 12
        volume, start_hour = volume + series[entry_hour], entry_hour - 1 if is_first else previous_hour
        if start_hour <= hour - duration:
            weight = weights[max((other for other in weights if other <= hour), default=min(weights))]
            return volume / (hour - start_hour) / weight < Fraction(1, 2)
        if is_first:
            break
    return False


def draw_kidney_record(generator):
    end_hour, baseline = generator.randrange(20, 150), generator.choice([0.5, 0.8, 1.1, 3.7])
    increments = generator.choice([[0, 0.1, 0.2], [0, 0, 0.1, 0.3], [0, 0.1, 0.3, 0.5, 0.8]])
    creatinines = [round(baseline + increment, 1) for increment in increments]
    volumes = generator.choice([[500, 900], [500, 900], [150, 300], [40, 80, 160, 240], [20, 40, 80]])
    return {
        "end": end_hour,
        "creatinine": draw_series(generator, creatinines, generator.choice([-168, -20]), end_hour, [12, 24, 48, 72]),
        "urine_output": draw_series(generator, volumes, 0, end_hour, [1, 1, 1, 1, 2, 2, 6, 12, 13]),
        "weight": draw_series(generator, [60, 80], 0, end_hour, [5, 15]),
        "dialysis": draw_interval(generator, end_hour, 0.1),
    }


@pytest.mark.parametrize(("event", "stage"), [("aki_creatinine", 1), ("aki", 1), ("aki_stage2", 2)])
def test_kidney_injury(seed, event, stage):
    generator = random.Random(seed)
    records, onsets = [draw_kidney_record(generator) for _ in range(STAY_COUNT)], []
    for record in records:
        creatinine, urine = record["creatinine"], record["urine_output"]
        hours = [hour for hour in creatinine if has_creatinine_stage(creatinine, hour, stage)]
        if event != "aki_creatinine":
            hours += [hour for hour in urine if is_oliguric(urine, record["weight"], hour, 6 * stage)]
            hours += [start for start, _ in record["dialysis"]]
        onsets.append(min(hours, default=None))
    assert_onsets_agree(label_records(event, records), onsets)


def test_a_negative_needs_creatinine_throughout_the_lookahead(seed):
    generator = random.Random(seed)
    records = [draw_kidney_record(generator) for _ in range(STAY_COUNT)]
    stays, labels = label_records("aki_creatinine", records), set()
    for stay, record in enumerate(records):
        reading_hours = list(map(float, record["creatinine"]))
        for hour, label in stays.get_labels(stay).items():
            midpoints = [start + 0.5 for start in range(int(hour), min(int(hour) + LOOKAHEAD_HOURS, record["end"]))]
            is_observed = all(any(abs(point - other) <= 24 for other in reading_hours) for point in midpoints)
            assert label in (1, 0 if is_observed else None)
            labels.add(label)
    assert labels == {0, 1, None}


def find_sepsis_onset(record):
    def compute_sofa(hour):
        counts = [value for other, value in record["platelets"].items() if hour - 24 < other <= hour]
        return sum(min(counts, default=200) < threshold for threshold in (150, 100, 50, 20))

    scores = {hour: compute_sofa(hour) for hour in range(-80, record["end"] + 1)}
    rise_hours = [
        hour
        for hour in range(-24, record["end"] + 1)
        if scores[hour] != scores[hour - 1] and scores[hour] - min(scores[hour - age] for age in range(1, 49)) >= 2
    ]
    suspicion_hours = [
        min(dose, culture)
        for dose in record["antibiotic"]
        for culture in record["culture"]
        if -72 <= culture - dose <= 24
    ]
    return min((hour for hour in suspicion_hours if any(-48 <= rise - hour <= 24 for rise in rise_hours)), default=None)


def test_sepsis(seed):
    generator = random.Random(seed)
    records = [
        {
            "end": (end_hour := generator.randrange(60, 250)),
            "platelets": draw_series(generator, [200, 200, 200, 150, 149, 99, 49], -12, end_hour, [6, 12, 24, 30]),
            "antibiotic": draw_series(generator, [1], -24, end_hour, [24, 48, 96, 150]),
            "culture": draw_series(generator, [1], -72, end_hour, [24, 72, 96, 150]),
        }
        for _ in range(STAY_COUNT)
    ]
    assert_onsets_agree(label_records("sepsis3", records), list(map(find_sepsis_onset, records)))


def find_circulatory_onset(record):
    def get_value(concept, hour, max_age, default):
        hours = [other for other in record[concept] if 0 <= hour - other < max_age]
        return record[concept][max(hours)] if hours else default

    def is_failing(hour):
        is_treated = any(start <= hour < end for start, end in record["dobutamine"])
        return get_value("lactate", hour, 12, 0) > 2 and (is_treated or get_value("map", hour, 2, 99) < 65)

    hours = (step * QUARTER for step in range(4 * record["end"] - 1))
    return next((hour for hour in hours if is_failing(hour) and is_failing(hour + QUARTER)), None)


def test_circulatory_failure(seed):
    generator = random.Random(seed)
    records = [
        {
            "end": (end_hour := generator.randrange(10, 40)),
            "map": draw_series(generator, [64, 65, 80, 80, 80], 0, end_hour, [QUARTER, QUARTER, 2 * QUARTER, 1, 3]),
            "lactate": draw_series(generator, [1, 2, 2.1], 0, end_hour, [QUARTER, 4, 13]),
            "dobutamine": draw_interval(generator, end_hour, 0.3),
        }
        for _ in range(STAY_COUNT)
    ]
    assert_onsets_agree(label_records("circulatory_failure", records), list(map(find_circulatory_onset, records)))


def draw_stay(generator):
    def draw_after(hour, probability):
        return hour + generator.randrange(2, 60) if generator.random() < probability else None

    exit_hour = generator.randrange(5, 60)
    discharge_hour, has_died = draw_after(exit_hour, 0.7) or exit_hour, generator.random() < 0.3
    readmission_hour = draw_after(exit_hour, 0.4)
    later_death_hour = None if has_died else draw_after(max(discharge_hour, readmission_hour or 0), 0.4)
    return ({"death_time": discharge_hour} if has_died else {}) | {
        "discharge_time": exit_hour,
        "hospital_discharge_time": discharge_hour,
        "post_discharge_death_time": later_death_hour,
        "death_follow_up_until": draw_after(discharge_hour, 0.8),
        "next_icu_admit_time": None if has_died and (readmission_hour or 0) >= discharge_hour else readmission_hour,
        "readmission_follow_up_until": generator.choice([None, discharge_hour]),
    }


def find_stay_label(event, stay, horizon):
    death_hour, exit_hour = stay.get("death_time") or stay["post_discharge_death_time"], stay["discharge_time"]
    alive_until = death_hour - 0.5 if death_hour else float("inf")
    if event == "death":
        limit = stay["death_follow_up_until"] or stay["hospital_discharge_time"]
        event_hour, limit = death_hour, float("inf") if "death_time" in stay else limit
    elif event == "icu_readmission":
        event_hour, limit = stay["next_icu_admit_time"], stay["readmission_follow_up_until"] or float("inf")
    else:
        event_hour, limit = None if death_hour == exit_hour else exit_hour, float("inf")
    if event_hour is not None and event_hour <= horizon:
        return 1
    return 0 if horizon <= min(limit, alive_until) else None


@pytest.mark.parametrize("event", ["death", "icu_readmission", "icu_discharge"])
def test_events_of_the_stays_table(seed, event):
    generator = random.Random(seed)
    stays = [draw_stay(generator) for _ in range(STAY_COUNT)]
    labelled, labels = label_stays(event, (), stays, "48h"), set()
    for index, stay in enumerate(stays):
        expected = {hour: find_stay_label(event, stay, hour + 48) for hour in range(1, stay["discharge_time"])}
        assert labelled.get_labels(index) == expected
        labels.update(expected.values())
    assert labels == {0, 1, None}
