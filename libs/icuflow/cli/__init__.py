"""The command line. Each help panel has a module, with a function for each of its commands.

A command imports its implementation when it runs, so that `--help` loads no large library.
"""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from icuflow.errors import DiskFullError, IcuflowError, find_disk_full_cause
from icuflow.execution.session import is_databricks
from icuflow.version import VERSION

COMMANDS = {
    "Records": ("fetch", "synth", "ingest", "concepts"),
    "Studies": ("init", "check", "features", "train", "report"),
    "Models": ("ui", "compare", "promote", "score", "monitor", "recalibrate"),
    "Maintenance": ("vacuum", "forget"),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, by default `sys.argv`, and exit with a message on an IcuflowError.

    On success it returns, since a Databricks job treats even SystemExit(0) as a failure.
    """
    # Garbage collection of the libraries' million objects, during imports and at exit, takes two seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):  # a terminal may be unable to encode a site's name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_application()(arguments, prog_name="icuflow")
    except SystemExit as exit_error:
        if exit_error.code:
            raise
    except Exception as error:
        if is_databricks() or not (message := _format_error(error)):
            raise
        sys.exit(f"Error: {message}")


def _format_error(error: Exception) -> str | None:
    """Return the message for the user, or None for an unexpected error. Any library may report a full disk."""
    if not isinstance(error, DiskFullError) and (cause := find_disk_full_cause(error)):
        path = getattr(error, "filename", None) or getattr(error.__context__, "filename", None)
        return f"Cannot write {path or 'an output or temporary file'}: {cause}. Free some space and run again."
    return str(error) if isinstance(error, IcuflowError) else None


def build_application() -> typer.Typer:
    """Return the Typer application with all COMMANDS."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_handle_global_options)
    for panel, names in COMMANDS.items():
        for name in names:
            app.command(rich_help_panel=panel)(getattr(import_module(f"icuflow.cli.{panel.lower()}"), name))
    return app


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"icuflow {VERSION}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw ICU records to validated, calibrated, registered risk models.

    Try: icuflow synth --stays 1000 --out records; icuflow ingest mimic-iv records --lake lake;
    icuflow train demo --lake lake
    """
