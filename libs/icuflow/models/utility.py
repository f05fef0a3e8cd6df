"""The utility function of the PhysioNet Challenge 2019 (Reyna et al. 2019), which scores each sample's alert."""

import numpy as np

FALSE_ALERT_COST = 0.05

_HOURS_AFTER_ONSET = (-12, -6, 3)
"""An alert is early at the first of these, optimal at the second, and too late after the third."""
_MAX_MISS_COST = 2


def compute_alert_gains(hours_to_event: np.ndarray) -> np.ndarray:
    """Return the utility of an alert minus that of no alert at each of `hours_to_event`, which is NaN without one."""
    early, optimal, late = _HOURS_AFTER_ONSET
    hours = -np.nan_to_num(hours_to_event, nan=np.inf).clip(max=-2 * early)
    early_gains = np.maximum((hours - early) / (optimal - early), -FALSE_ALERT_COST)
    # From the optimal hour, the reward falls from 1 to 0 and the cost of no alert rises from 0.
    late_gains = 1 + (_MAX_MISS_COST - 1) * (hours - optimal) / (late - optimal)
    return np.select([hours <= optimal, hours <= late], [early_gains, late_gains], 0).astype(np.float32)


def compute_gain_per_positive() -> float:
    """Return the gain of alerting on a whole hourly record with the event, for each of its positive samples.

    It includes the early alerts, whose label is 0, and refunds the cost that a rule on labels charges for them.
    """
    early, optimal, late = _HOURS_AFTER_ONSET
    total_gain = compute_alert_gains(-np.arange(early, late + 1.0)).sum() + FALSE_ALERT_COST * (optimal - early)
    return float(total_gain / (late - optimal + 1))
