"""Commands on a file system that is really full: a small tmpfs in a private mount namespace."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from icuflow.cli import main

DISK_FULL_LINE = re.compile(r"Error: [^\n]*No space left on device[^\n]*Free some space[^\n]*")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    disk, directory = tmp_path_factory.mktemp("disk"), tmp_path_factory.mktemp("inputs")
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk]
    if not shutil.which("unshare") or subprocess.run([*in_namespace, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    command = [*in_namespace, sys.executable, "-m", "tests.lake.full_disk_commands", disk, directory]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr[-3000:]
    return json.loads((directory / "results.json").read_text())


@pytest.mark.parametrize("command", ["ingest", "append", "features", "score"])
def test_command_reports_the_cause_and_changes_nothing(results, command):
    assert len(results[command]) >= 3
    for failure in results[command]:
        assert DISK_FULL_LINE.fullmatch(failure["message"])
        assert failure["unchanged"]


def test_other_writing_commands_report_the_cause(results):
    assert [message for message in results["messages"] if not DISK_FULL_LINE.fullmatch(message)] == []


def test_vacuum_frees_old_files_after_a_failed_append(results):
    assert results["vacuum"]["message"] is None
    assert results["vacuum"]["unchanged"]
    assert results["vacuum"]["freed"] > 300_000
    assert results["append after vacuum"] is None


def test_vacuum_needs_no_free_space(results):
    assert results["vacuum with nothing to free"] is None


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_command_line_reports_a_full_disk_from_any_library(monkeypatch):
    monkeypatch.setattr("icuflow.api.vacuum", lambda lake: Path("/dev/full").write_text("x"))
    with pytest.raises(SystemExit) as raised:
        main(["vacuum", "--lake", "lake"])
    assert DISK_FULL_LINE.fullmatch(raised.value.code)
