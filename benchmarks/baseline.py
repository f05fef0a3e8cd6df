"""An earlier revision of icuflow, extracted from Git, that commands can run beside the current one."""

import os
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

from benchmarks.harness import get_cached_inputs

BASELINE_REVISION = os.environ.get("ICUFLOW_BASELINE", "2cc7d16")
"""Empty to skip the baseline."""


def get_baseline_variables() -> dict[str, str]:
    """Return the environment variables under which `python -m icuflow` runs `BASELINE_REVISION`."""

    def extract_revision(directory: Path) -> None:
        command = ["git", "-C", str(Path(__file__).parents[1]), "archive", BASELINE_REVISION, "libs", "conf"]
        with tarfile.open(fileobj=BytesIO(subprocess.check_output(command))) as archive:
            archive.extractall(directory, filter="data")
        (directory / "conf").rename(directory / "libs/icuflow/conf")  # as in the wheel

    return {"PYTHONPATH": str(get_cached_inputs(f"icuflow-{BASELINE_REVISION}", extract_revision) / "libs")}
