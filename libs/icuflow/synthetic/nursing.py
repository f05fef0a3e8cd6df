"""Generates the chartevents rows that map to no concept: 75% of the rows, as in the real table, with no signal."""

import numpy as np
import polars as pl
from numpy.random import Generator

from icuflow.synthetic.course import ClinicalCourse
from icuflow.synthetic.signals import ChartTimes, MimicItem, draw_chart_times

# fmt: off
_HOURLY_ITEM_IDS = (224650, 224651, 227969, 227958, 224080, 224082, 224093, 223792)
_ASSESSMENT_ITEM_IDS = (
    228928, 228905, 224086, 228988, 228868, 224642, 228924, 224073, 224087, 223781, 223795, 224089, 223987, 223989,
    223986, 227944, 223988, 228947, 225054, 224003, 228898, 223783, 227947, 224001, 223999, 224084, 224015, 227955,
    227954, 228977, 224004, 223784, 226168, 223934, 224031, 224088, 223943, 228902, 223991, 224016, 223794, 227948,
    227950, 227945, 224876, 224026, 224027, 224028, 224860, 228890, 223782, 227951, 227959, 227960, 227952, 227957,
    227953, 227956, 227961, 227946, 224771, 224773, 223979, 223983, 224769, 224767, 223976, 223982, 224017, 224000,
    228937, 224879, 223992, 223935, 223947, 224023, 224024, 227949, 223796, 227968, 228933, 228894, 229322, 228973,
    223936, 223948, 223985, 224785, 223990, 224007, 224076, 224786, 228914, 224862,
)
_ALARM_LIMITS = {
    MimicItem(220046, "bpm"): 120, MimicItem(220047, "bpm"): 50, MimicItem(223769, "%"): 100,
    MimicItem(223770, "%"): 90, MimicItem(224161, "insp/min"): 35, MimicItem(224162, "insp/min"): 8,
    MimicItem(223751, "mmHg"): 160, MimicItem(223752, "mmHg"): 90,
    MimicItem(226253, "%"): 85, MimicItem(224641): 1, MimicItem(224168): 1, MimicItem(228305): 1,
}
_PHRASES = (
    "Yes", "No", "None", "Normal", "Intact", "Clear", "Warm", "Dry ", "Done", "Not applicable", "Unchanged",
    "Left side", "Right side", "Two people", "Within expected limits", "Reviewed with the family",
    "Checked, no change", "Raised 30 degrees", 'Patient says "comfortable"', "Reassess at the next round",
    "Watch colour, warmth and pulses", "Plan continued as written by the day team",
)
# fmt: on
_PHRASES_PER_ITEM = 3


def draw_nursing_rows(course: ClinicalCourse, assessment_times: ChartTimes, rng: Generator) -> list[pl.DataFrame]:
    """Return the hourly text rows and alarm limits of `course`, and the text rows at `assessment_times`."""
    hourly_times = draw_chart_times(course, course.in_icu, rng)
    alarm_times = draw_chart_times(course, course.get_periodic_mask(4), rng)
    return [
        _draw_text_rows(hourly_times, _HOURLY_ITEM_IDS, 1.3, rng),
        _draw_text_rows(assessment_times, _ASSESSMENT_ITEM_IDS, 1.03, rng),
        *(
            alarm_times.build_numeric_rows(item, np.full(len(alarm_times), limit))
            for item, limit in _ALARM_LIMITS.items()
        ),
    ]


def _draw_text_rows(times: ChartTimes, itemids: tuple[int, ...], rows_per_item: float, rng: Generator) -> pl.DataFrame:
    """Draw text rows for `itemids` at `times`. Each item gets a Poisson number of rows, with mean `rows_per_item`."""
    repeat_counts = rng.poisson(rows_per_item, len(times) * len(itemids))
    time_index, item_index = np.divmod(np.repeat(np.arange(len(repeat_counts)), repeat_counts), len(itemids))
    itemid = np.array(itemids, np.int32)[item_index]
    phrase_index = (itemid + rng.integers(0, _PHRASES_PER_ITEM, len(itemid))) % len(_PHRASES)
    return times[time_index].build_text_rows(MimicItem(0), _PHRASES, phrase_index).with_columns(itemid=itemid)
