"""The `vacuum` and `forget` commands."""

from collections.abc import Sequence

from icuflow.lake.lake import Lake
from icuflow.lake.maintenance import forget_patients, vacuum_lake
from icuflow.training.checkpoints import get_checkpoint_directory


def vacuum(lake: Lake) -> None:
    """Delete the unused files of `lake` and the checkpoints of its unfinished studies."""
    vacuum_lake(lake, get_checkpoint_directory(lake))


def forget(patient_ids: Sequence[str], lake: Lake) -> int:
    """Erase `patient_ids` from `lake`, and return their number of stays. Raises as `forget_patients` does."""
    return forget_patients(lake, patient_ids, get_checkpoint_directory(lake))
