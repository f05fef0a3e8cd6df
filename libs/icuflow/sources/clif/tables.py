"""Finds CLIF's tables, whose names may lack the prefix `clif_` in a catalog or among frames."""

from collections.abc import Iterable
from dataclasses import replace

from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader

TABLE_PREFIX = "clif_"


def find_tables(reader: TableReader, names: Iterable[str]) -> dict[str, SourceTable]:
    """Return those of the tables `names` that `reader` has, by their name without the prefix.

    Names without the prefix are tried only if no table has it, since a project often has a directory `output`.
    """
    for prefix in (TABLE_PREFIX, ""):
        if tables := {name: table for name in names if (table := reader.find_table(prefix + name))}:
            return {name: replace(table, name=TABLE_PREFIX + name) for name, table in tables.items()}
    return {}
