"""The shared style, layout helpers and file output of the figures."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icuflow.evaluation.results import Results
from icuflow.report.formatting import GENERATED_NOTICE, build_predictor_labels

TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1d2733", "#6b7684", "#c9cfd6"
# Okabe and Ito's colours, which colour-blind readers can tell apart, then some of Tol's.
_OKABE_ITO_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
SERIES_COLORS = (*_OKABE_ITO_COLORS, "#332288", "#999933", "#882255", "#555555")
_PANEL_INCHES = 2.5
_MAX_LABEL_LENGTH = 36
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed position avoids measuring every tick label
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED_COLOR,
    "figure.labelsize": 8.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # keeps SVG text editable, instead of converting it to paths
    "svg.hashsalt": "icuflow",
    "text.hinting": "none",  # faster, and not visible at 200 dpi
    "text.parse_math": False,  # a site may be named $x$
    "text.usetex": False,
}


@dataclass(frozen=True)
class Chart:
    """A figure with its caption, and the name of its files."""

    name: str
    caption: str
    figure: Figure

    def save(self, directory: Path, generated: bool) -> Path:
        """Write the figure into `directory` as SVG and PNG, and return the path of the SVG file.

        If `generated`, the figure is marked as showing generated records.
        """
        if generated:
            self.figure.suptitle(GENERATED_NOTICE, x=0.995, ha="right", color="#a33b00", size=8)
        stem = re.sub(r"[^\w-]+", "_", self.name)
        # Lay out once for both formats.
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self.figure.set_layout_engine(None)
        self.figure.savefig(directory / f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 3})
        self.figure.savefig(directory / f"{stem}.svg", metadata={"Date": None})
        return directory / f"{stem}.svg"


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's matplotlib settings, and restore the user's on exit. Create and save charts inside it."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG shows such text with the reader's fonts
        yield


def create_panels(
    titles: Sequence[str], height: float = 2.7, margin: float = 0.5, max_column_count: int = 4, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with one panel for each of the `titles`, and return it with the panels.

    Args:
        titles: The panel titles.
        height: The height of a panel, in inches.
        margin: Extra figure width for labels, in inches.
        max_column_count: The maximum number of panels in a row.
        options: Passed to `Figure.subplots`, such as `sharey`.
    """
    row_count = ceil(len(titles) / max_column_count)
    column_count = ceil(len(titles) / row_count)
    width = _PANEL_INCHES * (1.4 if column_count <= 2 else 1)
    figure = Figure((column_count * width + margin, row_count * height + 0.6), layout="constrained")
    panels = list(figure.subplots(row_count, column_count, squeeze=False, **options).flat)
    for unused_axes in panels[len(titles) :]:
        unused_axes.remove()
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(format_label(title))
    return figure, panels[: len(titles)]


def label_axes(panels: Sequence[Axes], x_label: str, y_label: str | None = None) -> None:
    """Set `x_label` on all `panels`, and `y_label` on those in the first column."""
    for axes in panels:
        axes.set_xlabel(x_label)
        if y_label and (subplot_spec := axes.get_subplotspec()) and subplot_spec.is_first_col():
            axes.set_ylabel(y_label)


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the y positions 0, 1, … of `axes` with `names`, from top to bottom."""
    axes.set_yticks(range(len(names)), [format_label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def add_shared_legend(figure: Figure) -> None:
    """Add one legend for all panels at the bottom of `figure`."""
    entries = {name: line for axes in figure.axes for line, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    column_count = max(1, int(figure.get_figwidth() / (0.7 + 0.06 * max(map(len, entries), default=0))))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=column_count)


def format_label(text: str) -> str:
    """Return the user-supplied `text`, truncated for a figure and without characters that are invalid in SVG."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    half_length = _MAX_LABEL_LENGTH // 2  # long names often differ only in their suffixes
    return (
        printable_text
        if len(printable_text) <= _MAX_LABEL_LENGTH
        else f"{printable_text[:half_length]}…{printable_text[1 - half_length :]}"
    )


def get_color(index: int) -> str:
    """Return the color of the series at `index`, cycling through the palette."""
    return SERIES_COLORS[index % len(SERIES_COLORS)]


def build_line_styles(results: Results) -> dict[str, dict[str, Any]]:
    """Map each predictor in `results` to its line style in every figure: solid for models, dashed for comparators."""
    comparators = set(results["comparators"]["predictor"])
    styles = {}
    for index, (name, label) in enumerate(build_predictor_labels(results).items()):
        linestyle = "--" if name in comparators else "-"
        styles[name] = {"label": format_label(label), "color": get_color(index), "linestyle": linestyle}
    return styles


def plot_with_interval(axes: Axes, rows: pl.DataFrame, shaded: bool = True, **style: Any) -> None:
    """Plot the column `estimate` of `rows` against `x` in `style`. If `shaded`, fill from `low` to `high`."""
    axes.plot(rows["x"].to_numpy(), rows["estimate"].to_numpy(), **style)
    if shaded:
        x_values, low, high = (rows[column].to_numpy() for column in ("x", "low", "high"))
        axes.fill_between(x_values, low, high, color=style["color"], alpha=0.14, linewidth=0)


def plot_reference_line(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    """Plot a faint reference line, such as the diagonal, through the points `x`, `y` on `axes`."""
    axes.plot(x, y, color=GRID_COLOR, linewidth=0.9, zorder=0)
