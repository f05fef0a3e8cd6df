"""python -m tests.lake.full_disk_commands DISK DIRECTORY: run commands while the small file system DISK is full.

Writes DIRECTORY/results.json. The inputs are kept in DIRECTORY, which has free space.
"""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

import icuflow
from icuflow.cli import main
from tests.lake.damage import STUDY, read_files, read_tables, write_stays
from tests.released.archives import extract_archive

PAGE_BYTES = 4096


@contextmanager
def fill_disk(disk, free_page_count):
    padding_path = disk / "filler"
    with padding_path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - free_page_count * PAGE_BYTES)
    yield
    padding_path.unlink()


def run_command(*arguments):
    """Return the error message, or None on success."""
    try:
        main(list(map(str, arguments)))
    except SystemExit as exit_error:
        return exit_error.code
    return None


def run_with_growing_space(disk, arguments):
    """Return each failure's message, and whether it left the lake unchanged, up to the first success."""
    failures = []
    for free_page_count in (0, 1, 2, 4, 8, 16, 32, 64, 1024):
        before = read_files(disk / "lake")
        with fill_disk(disk, free_page_count):
            message = run_command(*arguments, "--lake", disk / "lake")
        if message is None:
            return failures
        failures.append({"message": message, "unchanged": read_files(disk / "lake") == before})
    raise AssertionError(failures)


def run_commands(disk, directory):
    lake = extract_archive("deltalake", disk / "lake")
    model = extract_archive("models", directory / "models") / "lasso"
    export, increment = write_stays(directory / "export"), write_stays(directory / "increment", 2, 6)
    (directory / "study.yaml").write_text(yaml.safe_dump(STUDY))
    commands = {
        "score": ["score", model],
        "ingest": ["ingest", "table", export, "--replace"],
        "features": ["features", directory / "study.yaml"],
        "append": ["ingest", "table", increment, "--append"],
    }
    results = {name: run_with_growing_space(disk, arguments) for name, arguments in commands.items()}

    tables = read_tables(lake)
    with fill_disk(disk, 0):
        late_append = ["ingest", "table", write_stays(directory / "late", 1, 8), "--append", "--lake", lake]
        results["messages"] = [
            run_command(*late_append),
            run_command("forget", "p-SECRET-1", "--lake", lake),
            run_command("init", disk / "study.yaml"),
            run_command("synth", "--stays", 5, "--out", disk / "records"),
        ]
        results["vacuum"] = {"message": run_command("vacuum", "--lake", lake), "freed": shutil.disk_usage(disk).free}
        results["vacuum"]["unchanged"] = read_tables(lake) == tables
        results["append after vacuum"] = run_command(*late_append)
    icuflow.vacuum(lake)
    with fill_disk(disk, 0):
        results["vacuum with nothing to free"] = run_command("vacuum", "--lake", lake)
    return results


if __name__ == "__main__":
    disk_path, input_directory = map(Path, sys.argv[1:])
    (input_directory / "results.json").write_text(json.dumps(run_commands(disk_path, input_directory)))
