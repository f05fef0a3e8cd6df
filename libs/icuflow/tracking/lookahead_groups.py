"""The tags that identify the registered versions whose risks are projected together."""

from collections.abc import Mapping

from icuflow.durations import format_duration_for_name
from icuflow.models.lookahead_group import LookaheadGroup
from icuflow.settings import compute_fingerprint

GROUP_TAG = "lookahead_group"
_LOOKAHEADS_TAG = "monotone_lookaheads"


def build_group_tags(group: LookaheadGroup, study_run_id: str) -> dict[str, str]:
    """Return the tags that all versions of `group`, which `study_run_id` trained, share; none for a single model."""
    if len(group.models) == 1:
        return {}
    calibrators = (repr(model.calibrator) for model in group.models.values())
    return {GROUP_TAG: compute_fingerprint(study_run_id, *calibrators), _LOOKAHEADS_TAG: ",".join(group.models)}


def replace_lookahead(name: str, lookahead: str, other_lookahead: str) -> str:
    """Return the registered name for `other_lookahead` of the final model `name`, which predicts `lookahead`."""
    return name.removesuffix(format_duration_for_name(lookahead)) + format_duration_for_name(other_lookahead)


def list_other_names(name: str, tags: Mapping[str, str]) -> list[str]:
    """Return the registered names of the other lookaheads in the group of the version of `name` that has `tags`."""
    lookaheads = tags[_LOOKAHEADS_TAG].split(",") if _LOOKAHEADS_TAG in tags else []
    return [replace_lookahead(name, tags["lookahead"], other) for other in lookaheads if other != tags["lookahead"]]
