"""The commands that inspect, promote, apply and monitor registered models."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from icuflow.cli.options import LakeOption, RunArgument, SetOption
from icuflow.cli.output import print_line, print_table
from icuflow.errors import IcuflowError
from icuflow.progress import print_warning

if TYPE_CHECKING:
    import polars as pl

    from icuflow.inference.batch import ScoringResult

RegisteredArgument = Annotated[
    str, typer.Argument(help="models:/NAME@ALIAS or models:/NAME/VERSION.", show_default=False)
]
SinceOption = Annotated[
    str | None, typer.Option(help="Only samples since a date, or within a duration, such as 90d, of the extract time.")
]
SiteOption = Annotated[str | None, typer.Option(help="Only this site's stays.")]
_METRIC_NAMES = ("calibration_intercept", "calibration_slope", "brier", "sensitivity", "ppv")


def ui(
    store: Annotated[
        Path | None, typer.Option(help="A local store's file. By default MLFLOW_TRACKING_URI, or ./mlflow.db.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1 only.")] = 5000,
) -> None:
    """Serve MLflow's UI for the store that training writes to.

    Example: icuflow ui --port 5001
    """
    from icuflow.tracking.artifacts import find_root_run
    from icuflow.tracking.ui import check_ui, execute_ui_server, has_remote_ui
    from icuflow.tracking.views import format_ui_hint, format_view_url

    if store:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{store.absolute()}"
    if has_remote_ui():
        print_line(format_ui_hint(find_root_run()))
        return
    check_ui(port)
    print_line(f"The MLflow UI is starting. Stop it with Ctrl+C.\nOpen {format_view_url(find_root_run(), port)}")
    execute_ui_server(port)


def compare(
    study: RunArgument = None,
    against: Annotated[str | None, typer.Argument(help="A second study, paired on the shared samples.")] = None,
    metric: Annotated[str, typer.Option(help="auroc, auprc or brier.")] = "auroc",
    lake: Annotated[str | None, typer.Option(help="The location of the studies' lake, if it has moved.")] = None,
) -> None:
    """Compare a study's lookaheads, models and sites, or two studies, with paired intervals.

    Example: icuflow compare first-look vitals-only --metric auprc
    """
    from icuflow.stages import compare as stage

    comparison = stage.compare(study, against, lake, metric)
    print_line(comparison.title)
    for title, table in comparison.tables.items():
        print_table(title, table.columns, table.rows())


def promote(
    model: Annotated[
        str, typer.Argument(help="models:/NAME/VERSION, or a NAME for its candidate.", show_default=False)
    ],
) -> None:
    """Give a registered version the alias `champion`. Training never moves that alias.

    Example: icuflow promote models:/first-look_xgboost_24h@candidate
    """
    from icuflow.tracking import registry

    promotion = registry.promote(model)
    print_line(f"{promotion.uri} is the champion.")
    if promotion.previous_uri not in (None, promotion.uri):
        print_line(f"To undo: icuflow promote {promotion.previous_uri}")
    if promotion.generated:
        print_warning("this model was trained on generated records, and says nothing about real patients.")


def score(
    model_uri: Annotated[
        str, typer.Argument(help="models:/NAME@ALIAS, models:/NAME/VERSION, or a model directory.", show_default=False)
    ],
    lake: LakeOption,
    as_of: Annotated[str | None, typer.Option(help="Score the patients at this time, with drivers.")] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Score the current patients, with drivers.")] = False,
    watch: Annotated[str | None, typer.Option(help="Append and score new files in this directory.")] = None,
    every: Annotated[float, typer.Option(min=0.1, help="With --watch: the polling interval in seconds.")] = 5,
    encoding: Annotated[
        str | None, typer.Option(help="With --watch: the encoding of text files; by default the first ingest's.")
    ] = None,
) -> None:
    """Write a model's risks to a table in the lake: by default, at each of its sample times in every stay.

    Example: icuflow score models:/first-look_xgboost_24h@champion --lake out/lake --latest
    """
    from icuflow.inference.batch import load_scoring_model, write_risks
    from icuflow.inference.watcher import DirectoryWatcher
    from icuflow.lake.lake import open_lake
    from icuflow.storage.paths import resolve_path

    if as_of and watch:
        raise IcuflowError("--watch keeps risks current, so it cannot go with --as-of. Use --latest.")
    opened_lake = open_lake(lake)
    if not watch:
        _print_result(write_risks(load_scoring_model(model_uri), opened_lake, as_of, latest))
        return
    watcher = DirectoryWatcher(model_uri, opened_lake, resolve_path(watch), latest, encoding)
    _print_result(watcher.result)
    print_line(f"Watching {watch}. Stop with Ctrl+C.")
    while True:
        time.sleep(every)
        if watcher.poll_directory():
            _print_result(watcher.result)


def monitor(
    model_uri: RegisteredArgument,
    lake: LakeOption,
    since: SinceOption = None,
    site: SiteOption = None,
    overrides: SetOption = None,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit with an error if anything is flagged.")
    ] = False,
) -> None:
    """Compare a model's recent inputs, discrimination and calibration with its validation, by site.

    Example: icuflow monitor models:/first-look_xgboost_24h@champion --lake out/lake --since 90d
    """
    import polars as pl

    from icuflow.lake.lake import open_lake
    from icuflow.monitoring.samples import SampleFilter
    from icuflow.report.formatting import GENERATED_NOTICE
    from icuflow.stages import monitor as stage

    result = stage.monitor(model_uri, open_lake(lake), SampleFilter(since, site, overrides or ()))
    notice = f" {GENERATED_NOTICE}." if result.generated else ""
    print_line(f"{result.model_uri} on {result.patients:,} patients.{notice}")
    outcome_checks = result.checks.filter(pl.col("site").eq_missing(pl.lit(site)), pl.col("concept").is_null())
    _print_checks("This site" if site else "All sites together", outcome_checks)
    _print_checks("Flagged", result.flags)
    summary = f"{result.flags.height} of {result.checks.height} checks are flagged; run {result.run_id} has them all."
    if fail_on_drift and result.flags.height:
        raise IcuflowError(summary)
    print_line(f"\n{summary}")


def recalibrate(
    model_uri: RegisteredArgument,
    lake: LakeOption,
    site: SiteOption = None,
    since: SinceOption = None,
    overrides: SetOption = None,
) -> None:
    """Fit a model's calibrator and alert threshold to new patients, and register the result as a new version.

    Example: icuflow recalibrate models:/first-look_xgboost_24h@champion --lake out/lake --site "Neuro ICU"
    """
    from icuflow.lake.lake import open_lake
    from icuflow.monitoring.samples import SampleFilter
    from icuflow.report.formatting import GENERATED_NOTICE, METRIC_LABELS, format_with_interval
    from icuflow.stages import recalibrate as stage

    result = stage.recalibrate(model_uri, open_lake(lake), SampleFilter(since, site, overrides or ()))
    rows = [
        [METRIC_LABELS[name], *map(format_with_interval, result.metrics.filter(metric=name).to_dicts())]
        for name in _METRIC_NAMES
    ]
    title = "In the new patients, with 95% intervals" + (f". {GENERATED_NOTICE}" if result.generated else "")
    print_table(title, ["Metric", "Before", "After, cross-fitted"], rows)
    uri = result.model_uri
    print_line(f"\nRegistered {uri}. No alias was moved; to use it everywhere: icuflow promote {uri}")


def _print_result(result: "ScoringResult") -> None:
    print_line(
        f"The table {result.table} holds {result.risk_count:,} risks of {result.stay_count:,} stays, "
        f"by version {result.model.version} of {result.model.name}. "
        f"{result.unscored_stay_count:,} stays were not in the unit at the times scored."
    )
    if status_counts := ", ".join(f"{name} {count:,}" for name, count in result.status_counts.items()):
        print_line(f"Rows by status: {status_counts}.")
    print_line(f"The model alerts at a risk of {result.model.package.model.threshold:.6g} or more.")


def _print_checks(title: str, checks: "pl.DataFrame") -> None:
    from icuflow.report.formatting import format_number, format_p_value

    rows = [
        [
            "All" if row["site"] is None else row["site"],
            f"{row['concept']} {row['check']}" if row["concept"] else row["check"],
            *(format_number(row[column], row["check"]) for column in ("validation", "recent", "change")),
            format_p_value(row["p_value"]),
        ]
        for row in checks.iter_rows(named=True)
    ]
    if rows:
        print_table(title, ["Site", "Check", "Validation", "Recent", "Drift", "p"], rows)
