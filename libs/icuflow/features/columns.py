"""The columns of a feature table that users receive."""

from collections.abc import Iterable

from icuflow.severity.catalog import load_score
from icuflow.study.outcome import get_label_column
from icuflow.study.study import Study


def list_value_columns(study: Study, feature_names: Iterable[str]) -> list[str]:
    """Return `feature_names`, then each comparator of `study` with its fraction of missing items, then the labels."""
    scores = [load_score(name).name + suffix for name in study.comparators for suffix in ("", "_missing")]
    return list(dict.fromkeys([*feature_names, *scores, *map(get_label_column, study.outcome.lookaheads)]))
