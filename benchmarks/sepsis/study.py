"""The features and trees that icuflow and the scripts share."""

from typing import Any

VITAL_SIGNS = ("heart_rate", "spo2", "temperature", "sbp", "map", "dbp", "resp_rate")
_OTHER_CONCEPTS = (
    "etco2 base_excess bicarbonate fio2 ph paco2 sao2 ast bun alp calcium chloride creatinine direct_bilirubin glucose "
    "lactate magnesium phosphate potassium bilirubin troponin_i hematocrit hemoglobin ptt wbc fibrinogen platelets"
)
CONCEPTS = (*VITAL_SIGNS, *_OTHER_CONCEPTS.split())
ATTRIBUTES = ("age", "days_before_icu", "hours_since_admission")
WINDOW_HOURS = 6
WINDOW_STATISTICS = ("mean", "min", "max")
FEATURE_COUNT = len(ATTRIBUTES) + 2 * len(CONCEPTS) + len(WINDOW_STATISTICS) * len(VITAL_SIGNS)
FOLD_COUNT = 5
TREES = 300
BOOSTING = {
    "max_depth": 5,
    "learning_rate": 0.05,
    "min_child_weight": 5,
    "subsample": 0.7,
    "colsample_bytree": 0.3,
    "reg_lambda": 50,
    "max_bin": 64,
}


def build_study(*windows: dict[str, Any]) -> dict[str, Any]:
    """Return the study, with `windows` in place of its own if any are given."""
    own_windows = (
        {"concepts": CONCEPTS, "window": "stay", "statistics": ["last", "count"]},
        {"concepts": VITAL_SIGNS, "window": f"{WINDOW_HOURS}h", "statistics": WINDOW_STATISTICS},
    )
    return {
        "name": "sepsis",
        "samples": {"every": "1h"},
        "features": [{"attributes": ATTRIBUTES}, *(windows or own_windows)],
        "outcome": {"event": "physionet_2019_sepsis", "lookaheads": ["6h"]},
        "validation": {"scheme": "k_fold", "folds": FOLD_COUNT},
        "models": [{"family": "xgboost", "settings": {"trees": TREES, "early_stopping": 0, **BOOSTING}}],
    }
