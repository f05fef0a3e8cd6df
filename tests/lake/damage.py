"""Functions that damage a file, and the records of a small lake."""

from contextlib import contextmanager

import icuflow
from icuflow.features.materialization import materialize_features
from tests.sources.exports import make_event_row, make_stay_row, write_export

STUDY = {
    "name": "damage",
    "features": [{"concepts": "heart_rate", "window": "24h", "statistics": "mean"}],
    "outcome": {"lookaheads": ["24h"]},
}


def flip_bit(path, random):
    content = bytearray(path.read_bytes())
    content[random.randrange(len(content))] ^= 1 << random.randrange(8)
    path.write_bytes(content)


def truncate_file(path, random):
    content = path.read_bytes()
    path.write_bytes(content[: random.randrange(1, len(content) - 1)])


def empty_file(path, _):
    path.write_bytes(b"")


def delete_file(path, _):
    path.unlink()


DAMAGE_KINDS = [flip_bit, truncate_file, empty_file, delete_file]


@contextmanager
def damage_temporarily(path, damage, random):
    content = path.read_bytes()
    damage(path, random)
    try:
        yield
    finally:
        path.write_bytes(content)


def write_stays(directory, stay_count=6, first_index=0):
    indices = range(first_index, first_index + stay_count)
    stays = [make_stay_row(f"SECRET-{index}", index, index + 48) for index in indices]
    events = [
        make_event_row(value=60 + index + hour, hour=index + hour, stay_id=f"SECRET-{index}")
        for index in indices
        for hour in range(1, 40)
    ]
    return write_export(directory, stays, events)


def compute_features(lake):
    """Return the name of the feature table."""
    lake = icuflow.open_lake(lake)
    return materialize_features(icuflow.load_study(STUDY), lake).table


def read_tables(location):
    lake = icuflow.open_lake(location)
    return {table: lake.read(table) for table in lake.manifest.tables}


def read_files(directory):
    """Return the bytes of every file by relative path, and None for every directory."""
    paths = (path for path in directory.rglob("*") if path.name != ".lock")
    return {path.relative_to(directory): path.read_bytes() if path.is_file() else None for path in paths}
