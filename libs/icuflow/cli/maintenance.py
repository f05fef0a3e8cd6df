"""The commands that delete data from a lake."""

from typing import Annotated

import typer

from icuflow import api
from icuflow.cli.options import LakeOption
from icuflow.cli.output import print_line


def vacuum(lake: LakeOption) -> None:
    """Delete the files of earlier versions of the lake's tables. Run it while no other job reads the lake.

    Example: icuflow vacuum --lake out/lake
    """
    api.vacuum(lake)
    print_line(f"{lake} now holds only the current version of each table.")


def forget(patient_ids: Annotated[list[str], typer.Argument(help="Ids in the stays table.")], lake: LakeOption) -> None:
    """Erase patients from every table of the lake, and delete its history. This cannot be undone.

    Example: icuflow forget 10000032 --lake out/lake
    """
    count = api.forget(patient_ids, lake)
    print_line(f"Erased {count:,} stay(s). Remove them from the source files too, or the next ingest restores them.")
