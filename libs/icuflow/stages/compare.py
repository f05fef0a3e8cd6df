"""The compare stage: compare the models of a finished study, or two studies on their shared samples."""

from dataclasses import dataclass
from html import escape

import polars as pl

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.lake.lake import Lake
from icuflow.report.formatting import GENERATED_NOTICE
from icuflow.tracking.artifacts import load_logged_study
from icuflow.training.comparison import compare_models, compare_studies
from icuflow.training.result import HEADLINE_METRICS, drop_constant_test_set


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`."""

    title: str
    tables: dict[str, pl.DataFrame]
    """Tables of formatted text, by title."""

    def _repr_html_(self) -> str:
        tables = (
            f"<h5>{escape(title)}</h5>{table.to_pandas().to_html(index=False, border=0)}"
            for title, table in self.tables.items()
        )
        return f"<h4>{escape(self.title)}</h4>{''.join(tables)}"


@validate_arguments
def compare(
    study: str | None = None, against: str | None = None, lake: Lake | str | None = None, metric: str = "auroc"
) -> Comparison:
    """Compare the models of `study` with each other, or with those of `against`.

    Args:
        study: A study name or an MLflow run id. None selects the latest finished study.
        against: A second study, which is paired with the first on their shared held-out samples.
        lake: The lake of both studies. None selects the location at which they were trained.
        metric: `auroc`, `auprc` or `brier`.

    Returns:
        The formatted tables, with 95% intervals.

    Raises:
        IcuflowError: A study or the metric is unknown, or the two studies cannot be paired.
    """
    if metric not in HEADLINE_METRICS:
        raise IcuflowError(format_unknown_name("metric", metric, HEADLINE_METRICS))
    studies = [load_logged_study(study), *([load_logged_study(against)] if against else [])]
    tables = compare_studies(studies[0], studies[1], lake, metric) if against else compare_models(studies[0], metric)
    title = " against ".join(f"{logged.study.name} (run {logged.run_id})" for logged in studies)
    notice = f". {GENERATED_NOTICE}" if any(logged.generated for logged in studies) else ""
    tables = {name: drop_constant_test_set(table) for name, table in tables.items() if not table.is_empty()}
    return Comparison(f"{title}, with 95% intervals{notice}", tables)
