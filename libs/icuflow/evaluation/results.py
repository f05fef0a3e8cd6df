"""The output of evaluation: tidy tables of masked aggregates, with no row for an individual patient."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import polars as pl

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError, format_unknown_name

RESULTS_DIRECTORY = "results"
"""The subdirectory of a report, and of its study's MLflow run, that holds these tables."""

Row = dict[str, Any]
"""One row of a result table, by column name."""


def _build_schema(strings: str = "", counts: str = "", floats: str = "", flags: str = "") -> dict[str, Any]:
    """Return a Polars schema from the space-separated column names of each type."""
    names_by_dtype = ((strings, pl.String), (counts, pl.Int64), (floats, pl.Float64), (flags, pl.Boolean))
    return {name: dtype for names, dtype in names_by_dtype for name in names.split()}


_TEST_SETS = ("internal", "external", "rolling")
_KEY = "test_set lookahead"
_INTERVAL = "estimate low high"

# `grouping` is all, site, fold or a subgroup's attribute. `kind` is model, uncalibrated or comparator.
# A null count is masked. A null estimate is masked or undefined.
SCHEMAS = {
    "groups": _build_schema(f"{_KEY} grouping group", "patients event_patients samples event_samples", "", "too_small"),
    "metrics": _build_schema(f"{_KEY} grouping group predictor kind metric", floats=_INTERVAL),
    "fold_summary": _build_schema(f"{_KEY} predictor kind metric", "folds", "mean sd"),
    "heterogeneity": _build_schema(
        f"{_KEY} predictor metric scale", "sites", f"{_INTERVAL} prediction_low prediction_high tau2 i2"
    )
    | _build_schema("note"),
    "site_effects": _build_schema(f"{_KEY} predictor metric site", floats="effect standard_error"),
    "recalibration_curve": _build_schema(
        f"{_KEY} grouping group predictor metric", "events sites", f"before {_INTERVAL}"
    ),
    "comparisons": _build_schema(f"{_KEY} grouping group predictor against metric", floats=f"{_INTERVAL} p_value"),
    "comparators": _build_schema(f"{_KEY} predictor lacks", floats="computed_share missing_inputs_share"),
    "curves": _build_schema(f"{_KEY} grouping group predictor kind curve", floats=f"x {_INTERVAL}"),
    "alert_thresholds": _build_schema(f"{_KEY} predictor kind fold", floats="threshold"),
    "risk_thresholds": _build_schema(f"{_KEY} predictor metric", floats=f"threshold {_INTERVAL}"),
    "risk_levels": _build_schema(
        f"{_KEY} predictor kind scale", "patients samples", f"lowest highest predicted {_INTERVAL}"
    ),
    "time_courses": _build_schema(
        f"{_KEY} course predictor kind metric", "patients event_patients", f"hours {_INTERVAL}"
    ),
    "importance": _build_schema("lookahead predictor level name", floats="mean_abs_shap"),
    "shap_by_value": _build_schema("lookahead predictor feature", floats="rank share mean p10 p90"),
    "partial_dependence": _build_schema("lookahead predictor feature", floats="value risk"),
    "parameters": _build_schema("lookahead predictor measure feature", floats="value"),
    "site_shift": _build_schema("lookahead samples site feature", floats="ks p_value q_value"),
    "distributions": _build_schema("lookahead samples site feature", floats="share value"),
    "correlations": _build_schema("feature other", floats="spearman"),
    "input_profile": _build_schema("site concept feature", floats="edge below at_most missing size size_with_value"),
    "coverage": _build_schema("site concept period", floats="share"),
    "characteristics": _build_schema(
        "test_set variable level statistic all with_event without_event period", floats="auroc p_value"
    ),
    "flow": _build_schema("test_set step", "removed left", flags="rounded"),
    "quality": _build_schema("topic item", "count"),
}
_OPTIONAL_TABLES = ("heterogeneity", "site_effects", "recalibration_curve", "alert_thresholds")
"""The tables that the saved results of release 0.1.0 lack."""


@dataclass(frozen=True)
class Results:
    """A subset of the tables in `SCHEMAS`. `results["metrics"]` is a Polars frame, which is empty if it has no rows."""

    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    @validate_arguments
    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in SCHEMAS:
            raise IcuflowError(f"results: {format_unknown_name('table', name, SCHEMAS)}")
        return self.tables[name] if name in self.tables else pl.DataFrame(schema=SCHEMAS[name])

    @classmethod
    def from_rows(cls, shared_columns: Mapping[str, Any] | None = None, **tables: Iterable[Mapping[str, Any]]) -> Self:
        """Return `tables` built from their rows, adding `shared_columns` to each. NaN and infinity become null."""
        return cls({name: _build_table(name, rows, shared_columns or {}) for name, rows in tables.items()})

    @classmethod
    def concat_results(cls, results: Iterable["Results"]) -> Self:
        """Return the rows of all `results`, concatenated in order."""
        frames: dict[str, list[pl.DataFrame]] = {}
        for result in results:
            for name, frame in result.tables.items():
                frames.setdefault(name, []).append(frame)
        return cls({name: pl.concat(frames[name], rechunk=True) for name in frames})

    @validate_arguments
    def select(self, name: str, **column_values: Any) -> pl.DataFrame:
        """Return the rows of table `name` that match all `column_values`."""
        table = self[name]
        for column in column_values.keys() - set(table.columns):
            raise IcuflowError(f"select: {format_unknown_name('column', column, table.columns)}")
        try:
            return table.filter(pl.lit(True), **column_values)
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            types = ", ".join(f"{column} ({table.schema[column]})" for column in column_values)
            raise IcuflowError(f"select: each value must be one value of its column's type: {types}.") from None

    @validate_arguments
    def figures(
        self, model: str, lookahead: str, fold: str | None = None, test_set: str = "internal"
    ) -> dict[str, float]:
        """Return the metrics of `model` at `lookahead` in `test_set`, pooled or for one `fold`.

        The keys are `auroc`, `auroc_low`, `auroc_uncalibrated` and so on. A masked or undefined value is NaN.
        """
        for kind, column, value in (("model", "predictor", model), ("lookahead", "lookahead", lookahead)):
            if (valid_values := set(self["metrics"][column])) and value not in valid_values:
                raise IcuflowError(f"figures: {format_unknown_name(kind, value, valid_values)}")
        if test_set not in _TEST_SETS:
            raise IcuflowError(f"figures: {format_unknown_name('test_set', test_set, _TEST_SETS)}")
        group = {"grouping": "all"} if fold is None else {"grouping": "fold", "group": fold}
        rows = self.select("metrics", test_set=test_set, lookahead=lookahead, predictor=model, **group)
        # A fold that is too small to be evaluated separately has the same keys as any other fold.
        metrics = {} if fold is None else dict.fromkeys(self.figures(model, lookahead, None, test_set), float("nan"))
        for row in rows.filter(pl.col("kind") != "comparator").fill_null(float("nan")).iter_rows(named=True):
            name = row["metric"] + ("_uncalibrated" if row["kind"] == "uncalibrated" else "")
            metrics |= {name: row["estimate"], f"{name}_low": row["low"], f"{name}_high": row["high"]}
        return metrics

    def save(self, directory: Path) -> None:
        """Write every table of `SCHEMAS` as a Parquet file in `directory`, which is created if needed."""
        directory.mkdir(parents=True, exist_ok=True)
        for name in SCHEMAS:
            self[name].write_parquet(directory / f"{name}.parquet")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Return the tables that `save` wrote to `directory`. Raises IcuflowError if one is missing or unreadable."""
        try:
            paths = {name: directory / f"{name}.parquet" for name in SCHEMAS}
            tables = {
                name: pl.read_parquet(path, glob=False)
                for name, path in paths.items()
                if name not in _OPTIONAL_TABLES or path.exists()
            }
            # A column that an earlier version did not write is null.
            return cls({name: pl.concat([cls()[name], table], how="diagonal") for name, table in tables.items()})
        except (OSError, pl.exceptions.PolarsError):
            raise IcuflowError("The run's saved results are incomplete or damaged. Train its study again.") from None


def _build_table(name: str, rows: Iterable[Mapping[str, Any]], shared_columns: Mapping[str, Any]) -> pl.DataFrame:
    complete_rows = [{**shared_columns, **row} for row in rows]
    columns = {column: [row.get(column) for row in complete_rows] for column in SCHEMAS[name]}
    floats = pl.col(pl.Float64)
    return pl.DataFrame(columns, schema=SCHEMAS[name]).with_columns(pl.when(floats.is_finite()).then(floats))
