"""The studies of the benchmarks that train: four lookaheads, each ICU held out, and 200 trees of depth 6."""

from typing import Any

from benchmarks.windows.jobs import Job

LOOKAHEADS = (12, 24, 48, 72)
TREES = 200
BOOSTING = {
    "max_depth": 6,
    "learning_rate": 0.08,
    "min_child_weight": 5,
    "subsample": 0.7,
    "colsample_bytree": 0.5,
    "reg_lambda": 50,
    "max_bin": 64,
}
CALIBRATION_SHARE = 0.2

_HOURLY_CONCEPTS = "heart_rate resp_rate spo2 temperature sbp dbp wbc platelets lactate creatinine bilirubin"
DAILY = Job("daily", 24, ("p10", "p50", "p90"), lags=0)
HOURLY = Job("hourly", 1, ("mean",), lags=2, concepts=tuple(_HOURLY_CONCEPTS.split()))


def build_study(job: Job, **overrides: Any) -> dict[str, Any]:
    return job.build_study() | {
        "outcome": {"event": "hospital_death", "lookaheads": [f"{hours}h" for hours in LOOKAHEADS]},
        "models": [{"family": "xgboost", "settings": {"trees": TREES, "early_stopping": 0, **BOOSTING}}],
        "calibration": {"split": "holdout", "share": CALIBRATION_SHARE},
        **overrides,
    }
