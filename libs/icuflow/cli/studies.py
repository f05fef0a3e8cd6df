"""The commands that create, check, train and report a study."""

import json
import re
from dataclasses import astuple
from pathlib import Path
from shutil import copytree, rmtree
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from icuflow.api import load_study_and_lake
from icuflow.cli.options import LakeOption, RunArgument, SetOption, StudyArgument
from icuflow.cli.output import print_line, print_table
from icuflow.errors import IcuflowError
from icuflow.progress import print_warning

SCHEMA_FILE = "study.schema.json"
_COUNT_HEADERS = ("Patients", "with the event", "Labelled samples", "with the event", "Unknown labels")


def init(path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.yaml")) -> None:
    """Write a commented study to edit, and beside it the JSON Schema that lets an editor check it.

    Example: icuflow init sepsis.yaml
    """
    from icuflow.settings import list_builtin_configs
    from icuflow.study.schema import build_study_schema

    name = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:64] or "study"
    template = list_builtin_configs("templates")["study"].read_text(encoding="utf-8")
    text = template.replace("name: study", f'name: "{name}"', 1)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}")
        path.with_name(SCHEMA_FILE).write_text(json.dumps(build_study_schema(), indent=1), encoding="utf-8")
    except OSError as error:
        raise IcuflowError(f"Cannot write {error.filename}: {error.strerror}. Choose another name.") from None
    print_line(f"Wrote {path} and {SCHEMA_FILE}. Edit the study, then: icuflow check {path} --lake LAKE")


def check(
    study: StudyArgument,
    lake: LakeOption,
    overrides: SetOption = None,
    by_site: Annotated[bool, typer.Option("--by-site", help="Count the events of each site too.")] = False,
) -> None:
    """Show a study's cohort, event counts, missing concepts and number of fits, without training.

    Example: icuflow check study.yaml --lake out/lake --by-site
    """
    from icuflow.stages import check as stage

    config, opened_lake = load_study_and_lake(study, lake, overrides or ())
    result = stage.check(config, opened_lake)
    for name, flow in result.flows.items():
        print_table(f"Cohort ({name})", ("Criterion", "Stays left"), flow)
    counts = (
        (count.sample_set, count.lookahead, count.site or "all", *astuple(count)[3:])
        for count in result.events
        if by_site or count.site is None
    )
    print_table(f"Events ({config.outcome.event})", ("Samples", "Lookahead", "Site", *_COUNT_HEADERS), counts)
    print_line()
    for warning in result.warnings:
        print_warning(warning)
    if result.refusal:
        raise IcuflowError(result.refusal)
    factors = f"models {len(config.models)} × lookaheads {len(config.outcome.lookaheads)}"
    print_line(f"{result.fits:,} fits: {factors} × (folds {result.folds} + final).")
    print_line(
        f"Largest: {result.largest_fit_rows:,} rows of {result.features:,} features, {result.largest_fit_gb:.1f} GB."
    )


def features(
    study: StudyArgument,
    lake: LakeOption,
    overrides: SetOption = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Recompute even if the table is up to date.")] = False,
    output: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Also write a wide Delta table for SQL, by name or path.")
    ] = None,
) -> None:
    """Compute a study's samples, windows and labels, as a Delta table in the lake.

    Example: icuflow features demo --lake out/lake --set samples.every=1h
    """
    from icuflow.features.materialization import materialize_features
    from icuflow.lake.exports import TableExport

    config, opened_lake = load_study_and_lake(study, lake, overrides or ())
    if export := None if output is None else TableExport(opened_lake, output):
        export.require_replaceable()
    result = materialize_features(config, opened_lake, rebuild=rebuild)
    print_table("Cohort", ["Criterion", "Stays left"], result.flow)
    feature_count = len(result.definition.columns)
    print_line(f"\n{result.row_count:,} samples × {feature_count:,} features are in the table {result.table}.")
    if export:
        export.write_table(result.table)
        print_line(f"A copy with one column for each feature is in {export.location}.")
    print_line(f"Next: icuflow train {study} --lake {lake}")


def train(
    study: StudyArgument,
    lake: LakeOption,
    overrides: SetOption = None,
    reports: Annotated[Path, typer.Option(help="The parent directory of each run's report.")] = Path("reports"),
) -> None:
    """Train, validate, calibrate and register a study's models. Missing or stale features are built first.

    Example: icuflow train study.yaml --lake out/lake --set validation.scheme=k_fold
    """
    config, opened_lake = load_study_and_lake(study, lake, overrides or ())

    from icuflow.report.sites import describe_new_site
    from icuflow.stages import train as stage
    from icuflow.tracking.artifacts import find_root_run
    from icuflow.tracking.views import format_ui_hint

    result = stage.train(config, opened_lake, reports)
    summary = result.summary()
    print_table(result.title, summary.columns, summary.rows())
    print_line("\n" + "\n".join(describe_new_site(result.results)))
    models = ((name, lookahead, uri) for (name, lookahead), uri in result.all_model_uris.items())
    print_table("Registered, with the alias `candidate`", ("Model", "Lookahead", "URI"), models)
    print_line(f"\nOpen the report: {result.report}")
    print_line(format_ui_hint(find_root_run(result.run_id)))


def report(
    study: RunArgument = None,
    out: Annotated[Path, typer.Option(help="The output directory; replaces its report.")] = Path("out/report"),
) -> None:
    """Write a finished study's report again from its saved results, without training.

    Example: icuflow report first-look --out out/report
    """
    from icuflow.evaluation.results import RESULTS_DIRECTORY
    from icuflow.report.build import rebuild_report
    from icuflow.tracking.artifacts import download_results

    directories = [out / name for name in (RESULTS_DIRECTORY, "figures", "tables") if (out / name).exists()]
    if directories and not (out / "report.html").exists():
        raise IcuflowError(f"{directories[0]} is not part of a report and would be replaced. Choose another --out.")
    with TemporaryDirectory() as staging_directory:
        run_id, results = download_results(study, Path(staging_directory))
        report_path = rebuild_report(results, Path(staging_directory, "report"))
        try:
            for directory in directories:  # an earlier report's figures and tables must not be mistaken for this one's
                rmtree(directory)
            copytree(report_path.parent, out, dirs_exist_ok=True)
        except OSError as error:
            raise IcuflowError(f"Cannot write the report to {out}: {error.strerror}. Choose another --out.") from None
    print_line(f"The report of run {run_id} is {out / report_path.name}")
