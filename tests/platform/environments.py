"""Executors that lack icuflow, and an archive that brings it as docs/spark-submit.md does.

The archive holds icuflow alone. Its dependencies are a gigabyte, so the executors' Python has those already.
"""

import os
import shlex
import shutil
import sysconfig
import tarfile
import venv
from importlib.resources import files

import pytest


def create_bare_environment(directory):
    venv.create(directory, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": directory})
    (directory / packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin/python"


def create_isolated_python(path, python, hidden_directory):
    """Write a script at `path` that runs `python` with `hidden_directory` empty and read-only."""
    if os.geteuid():
        pytest.skip("Only root can hide a directory from a process")
    command = shlex.quote('mount -t tmpfs -o ro tmpfs "$0" && exec "$@"')
    path.write_text(
        f'#!/bin/sh\nexec unshare -m sh -c {command} {shlex.join([str(hidden_directory), str(python)])} "$@"\n'
    )
    path.chmod(0o755)
    return path


def build_driver_environment(directory):
    """Return the variables that put a process's home and temporary directories in `directory`."""
    for name in ("home", "tmp"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    return {"HOME": str(directory / "home"), "TMPDIR": str(directory / "tmp")}


def pack_icuflow(archive):
    """Write icuflow and its compiled kernels to `archive`, without the temporary files of a concurrent compilation."""
    directory, ignore_temporary_files = archive.with_name("packed"), shutil.ignore_patterns("*.tmp*", "*.pyc.*")
    for package in ("icuflow", "icuflow.conf"):
        shutil.copytree(files(package), directory / package.replace(".", "/"), ignore=ignore_temporary_files)
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar_file:
        tar_file.add(directory / "icuflow", "icuflow")
