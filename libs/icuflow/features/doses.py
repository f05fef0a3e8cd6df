"""The handling of UNKNOWN_DOSE, an infusion that runs at an unrecorded rate, in windows and scores."""

import numpy as np

from icuflow.timelines.batch import Readings, Timelines
from icuflow.timelines.schema import UNKNOWN_DOSE

_MIN_POSITIVE_DOSE = float(np.finfo(np.float32).tiny)


def drop_unknown_doses(timelines: Timelines, concept: str) -> Timelines:
    """Return the `timelines` of `concept` alone, without its unknown doses."""
    stay, readings = timelines.select_concept(concept)
    is_known = readings.value != UNKNOWN_DOSE
    known_readings = Readings(*(column[is_known] for column in readings))
    return Timelines.from_concept(concept, timelines.stay_count, stay[is_known], known_readings)


def minimize_unknown_doses(timelines: Timelines, concept: str) -> Timelines:
    """Return the `timelines` of `concept` alone, with each unknown dose as the smallest positive one.

    A score then awards the points of the drug's lowest band.
    """
    stay, readings = timelines.select_concept(concept)
    value = np.where(readings.value == UNKNOWN_DOSE, _MIN_POSITIVE_DOSE, readings.value)
    return Timelines.from_concept(concept, timelines.stay_count, stay, readings._replace(value=value))


def merge_dose_statistics(all_doses: np.ndarray, known_doses: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Return the statistics of the known doses, with NaN where they would misreport a running drug.

    Args:
        all_doses: Columns × samples, computed with UNKNOWN_DOSE among the values.
        known_doses: The same, computed after `drop_unknown_doses`.
        statistics: The name of each column's statistic.
    """
    needs_every_dose = np.isin(statistics, ("last", "time_weighted_mean", "time_integral"))[:, None]
    return np.where(~np.isfinite(all_doses) & (needs_every_dose | (known_doses == 0)), np.nan, known_doses)
