"""The fixtures are tar archives, so that no formatter, rename or ignore rule changes their bytes."""

import tarfile
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


def write_archive(directory, name):
    """Archive the contents of `directory` without owners or times."""

    def clear_metadata(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz", "w:xz") as archive:
        for path in sorted(directory.iterdir()):
            archive.add(path, path.name, filter=clear_metadata)


def extract_archive(name, output_directory):
    """Extract with the current modification time, from which Delta computes a version's age. Return the directory."""

    def clear_time(member, path):
        return tarfile.data_filter(member, path).replace(mtime=None, deep=False)

    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(output_directory, filter=clear_time)
    return output_directory
