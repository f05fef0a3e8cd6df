"""Ivy does not lock its cache, and of two JVMs that download Delta's jars at once, one can fail."""

from pathlib import Path

from filelock import FileLock

JAR_DOWNLOAD_LOCK = FileLock(Path(__file__).parents[1] / "out" / "jars.lock")
