"""Writing a report: the HTML page, its figures and tables, and the results from which it can be rebuilt."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from icuflow.evaluation.results import RESULTS_DIRECTORY, SCHEMAS, Results
from icuflow.report.canvas import Chart, use_report_style
from icuflow.report.description import RunDescription
from icuflow.report.formatting import GENERATED_NOTICE
from icuflow.report.headline import build_headline
from icuflow.report.sections import ReportBlock, TextBlock, build_sections
from icuflow.report.sites import describe_new_site
from icuflow.report.tables import ReportTable

_DESCRIPTION_FILE = "run.json"
_PIXELS_PER_INCH = 112


@dataclass(frozen=True)
class EmbeddedChart:
    """A saved chart in the form that the page embeds."""

    name: str
    caption: str
    svg_base64: str
    pixel_width: int


def write_report(results: Results, run: RunDescription, directory: Path) -> Path:
    """Write the report on `results` and `run` into `directory`, and return the path of report.html.

    The subdirectories figures/, tables/ and results/ are written next to it.
    """
    results.save(directory / RESULTS_DIRECTORY)
    (directory / RESULTS_DIRECTORY / _DESCRIPTION_FILE).write_text(run.model_dump_json(indent=1), "utf-8")
    _write_tables(results, run, directory / "tables")
    (directory / "figures").mkdir(exist_ok=True)
    with use_report_style():
        sections = {
            title: [_embed_block(block, directory / "figures", run.generated) for block in blocks]
            for title, blocks in build_sections(results, run).items()
        }
    environment = Environment(loader=PackageLoader("icuflow.report", "."), autoescape=True, undefined=StrictUndefined)
    template = environment.get_template("page.html.jinja")
    tiles = list(build_headline(results, run.has_patient_weights))
    sections = {title: blocks for title, blocks in sections.items() if blocks}
    page = template.render(
        run=run, generated_notice=GENERATED_NOTICE, tiles=tiles, new_site=describe_new_site(results), sections=sections
    )
    (directory / "report.html").write_text(page, "utf-8")
    return directory / "report.html"


def rebuild_report(results_directory: Path, directory: Path) -> Path:
    """Write a report into `directory` from the `results_directory` of an earlier one, and return its page's path."""
    run = RunDescription.model_validate_json((results_directory / _DESCRIPTION_FILE).read_bytes())
    return write_report(Results.load(results_directory), run, directory)


def _embed_block(block: ReportBlock, directory: Path, generated: bool) -> EmbeddedChart | ReportTable | TextBlock:
    """If `block` is a chart, save it in `directory` and return its embedded form. Return other blocks unchanged."""
    if not isinstance(block, Chart):
        return block
    svg_path = block.save(directory, generated)
    pixel_width = round(block.figure.get_figwidth() * _PIXELS_PER_INCH)
    return EmbeddedChart(svg_path.stem, block.caption, b64encode(svg_path.read_bytes()).decode(), pixel_width)


def _write_tables(results: Results, run: RunDescription, directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    # A spreadsheet evaluates a cell that starts like a formula, unless it has a leading apostrophe.
    escape_formulas = pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}")
    marker_columns = {"records": pl.lit("generated")} if run.generated else {}
    for name in SCHEMAS:
        if not results[name].is_empty():
            results[name].with_columns(escape_formulas, **marker_columns).write_csv(directory / f"{name}.csv")
