"""Parse a user's table of risks, in the wide layout or in the long layout of `TrainResult.predictions`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from icuflow.cleaning.cells import as_text, parse_numbers
from icuflow.cleaning.ids import match_ids, read_ids
from icuflow.errors import IcuflowError
from icuflow.readers.batch import Batch, reject_cells
from icuflow.readers.table import ColumnSelection, SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.study.outcome import get_label_column
from icuflow.training.column_shuffle import Columns
from icuflow.training.context import TrainingContext
from icuflow.training.jobs import EXTERNAL, INTERNAL, ROLLING

MODEL_NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_-]{0,39}$"
MODEL_NAME_RULE = "a model's name starts with a letter and has up to 40 letters, digits, hyphens or underscores."
OPTIONAL_OUTPUTS = ("threshold", "uncalibrated_risk", "points")
_PROBABILITIES = ("risk", "threshold", "uncalibrated_risk")


class RiskKey(NamedTuple):
    """Identifies the risks of one model at one lookahead."""

    test_set: str | None
    """None if the table does not say."""
    lookahead: str
    model: str


@dataclass(frozen=True)
class PredictionParser:
    """Converts batches of a table of risks, in a task."""

    stays: pl.DataFrame
    """`stay_id`, `stay`, `is_held_out`, and `site` and `test_set` if two lakes of the study share a stay id."""
    lookaheads: Sequence[str]
    is_long: bool
    has_test_set: bool
    default_model: str | None
    """The name of the model, if the table has no column `model`."""

    def parse_batch(self, batch: Batch) -> Iterator[tuple[RiskKey, Columns]]:
        """Yield the held-out stays' rows that have a risk: `stay`, `hour`, `risk` and OPTIONAL_OUTPUTS, NaN if absent.

        Raises IcuflowError, with the row's location, for an invalid cell or an unknown stay.
        """
        with batch.locate_errors() as cells:
            keys = self._parse_keys(cells)
            suffixes = (
                {"": keys["lookahead"]} if self.is_long else {_get_suffix(name): name for name in self.lookaheads}
            )
            frames = [
                keys.with_columns(
                    lookahead=pl.lit(lookahead),
                    **{name: _parse_output(cells, name, suffix) for name in ("risk", *OPTIONAL_OUTPUTS)},
                )
                for suffix, lookahead in suffixes.items()
            ]
        rows = pl.concat(frames).filter("is_held_out").drop_nulls("risk")
        for key, group in rows.partition_by(*RiskKey._fields, as_dict=True).items():
            yield RiskKey(*key), {name: group[name].to_numpy() for name in ("stay", "hour", "risk", *OPTIONAL_OUTPUTS)}

    def _parse_keys(self, cells: pl.DataFrame) -> pl.DataFrame:
        stay_ids, hours = read_ids(cells, "stay_id"), _parse_floats(cells, "hour")
        reject_cells(cells, stay_ids.is_null(), "stay_id", "this id is empty. Remove any rows of notes or totals.")
        reject_cells(cells, ~(hours.abs() < 1e9).fill_null(False), "hour", "this is not a number of hours.")
        keys = pl.DataFrame({"stay_id": match_ids(stay_ids, self.stays["stay_id"]), "hour": hours}).with_columns(
            site=as_text(cells["site"]), test_set=pl.lit(None, pl.String), model=pl.lit(self.default_model, pl.String)
        )
        if self.has_test_set:
            keys = keys.with_columns(_parse_names(cells, "test_set", (INTERNAL, EXTERNAL, ROLLING)))
        if self.is_long:
            keys = keys.with_columns(_parse_names(cells, "lookahead", self.lookaheads))
        if self.default_model is None:
            keys = keys.with_columns(model=as_text(cells["model"]))
            reject_cells(
                cells, ~keys["model"].str.contains(MODEL_NAME_PATTERN).fill_null(False), "model", MODEL_NAME_RULE
            )
        id_columns = [name for name in self.stays.columns if name in keys.columns]
        keys = keys.join(self.stays, id_columns, "left", maintain_order="left")
        message = "this stay is unknown to the study: it has no sample. Use the rows of export_dataset."
        reject_cells(cells, keys["stay"].is_null(), "stay_id", message)
        return keys


def open_prediction_table(
    context: TrainingContext, predictions: Any, default_model: str
) -> tuple[ColumnSelection, PredictionParser]:
    """Return the columns to read from `predictions`, a frame, a path or a Spark table's name, and their parser.

    Raises:
        IcuflowError: The table cannot be opened, or lacks a column.
    """
    table, lookaheads = _open_table(context, predictions), context.study.outcome.lookaheads
    stays, is_long = _list_stays(context), table.has_column("lookahead")
    required: dict[str, str] = {
        name: name for name in ("stay_id", "hour", "site", "test_set") if name in ("hour", *stays.columns)
    }
    optional = {name: name for name in ("site", "test_set", "model", "lookahead") if name not in required}
    for suffix in [""] if is_long else map(_get_suffix, lookaheads):
        is_bare = len(lookaheads) == 1 and table.has_column("risk") and not table.has_column(f"risk{suffix}")
        required[f"risk{suffix}"] = "risk" if is_bare else f"risk{suffix}"
        optional |= {name + suffix: name if is_bare else name + suffix for name in OPTIONAL_OUTPUTS}
    model = None if table.has_column("model") else default_model
    parser = PredictionParser(stays, lookaheads, is_long, table.has_column("test_set"), model)
    return table.select_columns(required, optional), parser


def _open_table(context: TrainingContext, predictions: Any) -> SourceTable:
    if isinstance(predictions, Mapping):
        try:
            predictions = pl.DataFrame(predictions)
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            raise IcuflowError("predictions: a dict must map column names to arrays of equal length.") from None
    elif isinstance(predictions, str) and "/" not in predictions and Path(predictions).exists():
        predictions = Path(predictions)  # A name without a slash or a suffix would be a Spark table's.
    reader = TableReader("predictions", lambda: context.lake.spark, frames={"predictions": predictions})
    return reader.get_table("predictions")


def _list_stays(context: TrainingContext) -> pl.DataFrame:
    """Return `PredictionParser.stays`."""
    stays = context.samples.stay_index.stays.select(
        "stay_id", "site", stay=pl.int_range(pl.len(), dtype=pl.Int32), is_held_out=context.test_folds >= 0
    )
    if stays["stay_id"].is_unique().all():
        return stays.drop("site")
    return pl.concat(
        stays.filter(samples.sample_counts > 0).with_columns(test_set=pl.lit(name))
        for name, samples in context.samples.sets.items()
    )


def _get_suffix(lookahead: str) -> str:
    """Return the end of the names of the wide layout's columns for `lookahead`, such as `_24h`."""
    return get_label_column(lookahead).removeprefix("label")


def _parse_names(cells: pl.DataFrame, column: str, valid_names: Sequence[str]) -> pl.Series:
    names = as_text(cells[column]).str.to_lowercase()
    message = f"this value is unknown. Valid values: {', '.join(valid_names)}."
    reject_cells(cells, ~names.is_in(list(valid_names)).fill_null(False), column, message)
    return names


def _parse_floats(cells: pl.DataFrame, column: str) -> pl.Series:
    """Return `column` as numbers, with null for an empty cell or NaN. Raises CellError for other text."""
    if cells[column].dtype.is_numeric() or cells[column].dtype == pl.Null:
        return cells[column].cast(pl.Float64).fill_nan(None)
    message = "this is not a number."
    if cells[column].dtype != pl.String:
        reject_cells(cells, cells[column].is_not_null(), column, message)
    text = as_text(cells[column])
    values = parse_numbers(text.to_frame(), column, "," if text.str.contains(",").any() else ".")
    reject_cells(cells, values.is_null() & text.is_not_null(), column, message)
    return values


def _parse_output(cells: pl.DataFrame, name: str, suffix: str) -> pl.Series:
    values = _parse_floats(cells, name + suffix)
    if name in _PROBABILITIES:
        message = "this is out of range: it must be a probability between 0 and 1, not log-odds or a percentage."
        reject_cells(cells, ~values.is_between(0, 1).fill_null(True), name + suffix, message)
    return values
