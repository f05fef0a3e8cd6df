"""The features of a study that lists none. docs/accuracy.md says how they were chosen."""

from icuflow.study.cohort import Sampling
from icuflow.study.features import FeatureGroup


def _build_windows(selector: str, window: str, *statistics: str) -> FeatureGroup:
    return FeatureGroup(concepts=(selector,), window=window, statistics=statistics)


# A lake can have over 150 concepts, so only the frequently measured vital signs get short windows and spreads.
_RECENT_AMOUNTS = (_build_windows("all_amounts", "24h", "sum"), _build_windows("all_amounts", "6h", "sum"))
_SINGLE_SAMPLE_FEATURES = (
    FeatureGroup(attributes=("age", "sex")),
    _build_windows("all", "24h", "min", "max", "last"),
    _build_windows("all", "stay", "mean", "count", "slope", "recency"),
    _build_windows("all_vital_signs", "stay", "sd", "p10", "p90"),
    _build_windows("all_vital_signs", "12h", "mean", "min", "max"),
    _build_windows("all_amounts", "stay", "sum"),
    *_RECENT_AMOUNTS,
)
_PERIODIC_FEATURES = (
    FeatureGroup(attributes=("age", "sex", "hours_since_admission")),
    _build_windows("all", "24h", "min", "max", "last", "count"),
    _build_windows("all", "stay", "recency"),
    _build_windows("all_vital_signs", "24h", "mean", "sd", "slope"),
    _build_windows("all_vital_signs", "6h", "mean", "min", "max"),
    *_RECENT_AMOUNTS,
)
_TIME_INDEPENDENT_FEATURES = (
    FeatureGroup(attributes=("age", "sex")),
    _build_windows("all", "24h", "min", "max", "mean", "last"),
)


def get_default_features(samples: Sampling) -> tuple[FeatureGroup, ...]:
    """Return the default feature groups for the schedule `samples`.

    The sample times of `before_end`, `at_discharge` and `times` can depend on the end of the stay. They get no feature
    that grows with the time since admission, because it would encode the length of the record.
    """
    if samples.at or samples.at_start_of:
        return _SINGLE_SAMPLE_FEATURES
    return _PERIODIC_FEATURES if samples.every else _TIME_INDEPENDENT_FEATURES
