"""The PhysioNet/Computing in Cardiology Challenge 2012: sets of records, and their outcomes where published."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from icuflow.cleaning.cells import parse_flags
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import join_stay_table
from icuflow.cleaning.timestamps import UNDATED_ADMISSION
from icuflow.errors import IcuflowError
from icuflow.readers.batch import ROW_INDEX, Batch, reject_cells
from icuflow.readers.formats import TABLE_SUFFIXES, walk_files
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.physionet.record_files import Record, RecordFormat, build_row_locator, find_records
from icuflow.storage.paths import StoragePath
from icuflow.timelines.facts import SourceFacts

_HEADER = ("RecordID", "Time", "Parameter", "Value")
_HEADER_LINE = "Time,Parameter,Value"
_OUTCOMES_TABLE = "Outcomes"
_OUTCOMES_NAME = re.compile(rf"outcomes[\w ()-]*(?:{'|'.join(map(re.escape, TABLE_SUFFIXES))})", re.IGNORECASE)
_OBSERVATION_PERIOD = timedelta(hours=48)
_DAY = timedelta(days=1)
_DESCRIPTOR_CODES = ["RecordID", "Age", "Gender", "ICUType"]
_SITE_BY_CODE = {1: "CCU", 2: "CSRU", 3: "MICU", 4: "SICU"}
_SEX_BY_CODE = {0: "F", 1: "M"}
_RECORD_COLUMNS = {"stay_id": "RecordID", "time": "Time", "code": "Parameter", "value": "Value"}
_OUTCOME_COLUMNS = {"stay_id": "RecordID", "died": "In-hospital_death"}
_HINDSIGHT = {"saps_i": "SAPS-I", "sofa_published": "SOFA", "length_of_stay": "Length_of_stay", "survival": "Survival"}

_FACTS = SourceFacts(
    name="physionet-2012",
    hindsight=tuple(_HINDSIGHT),
    no_icu_deaths="PhysioNet 2012 does not say when patients left the ICU",
    shortest_lookahead="3d",
    shortest_lookahead_reason="PhysioNet 2012 gives deaths in whole days",
)


def _read_extract(reader: TableReader, options: SourceOptions) -> SourceExtract:
    records = find_records(reader, _FORMAT).select_columns(_RECORD_COLUMNS)
    stays = _build_stays(reader.collect_selection(records, _select_descriptors))
    selections = (table.select_columns(_OUTCOME_COLUMNS, _HINDSIGHT) for table in _find_outcomes(reader))
    if outcomes := [reader.collect_selection(selection, _parse_outcomes) for selection in selections]:
        stays = _add_end_times(join_stay_table(stays, pl.concat(outcomes), "stay_id", _OUTCOMES_TABLE))
    is_labelled = outcomes and not stays["died"].has_nulls()
    missing = {} if is_labelled else {_OUTCOMES_TABLE: ["the labels of the records that they cover"]}
    events = EventTable(records, load_code_maps("physionet-2012")["records"], _transform_events)
    return SourceExtract(_FACTS, stays, (events,), missing)


def _find_outcomes(reader: TableReader) -> list[SourceTable]:
    """Return the Outcomes files under `reader.path`, or next to it if it is a set, or else a table `outcomes`."""
    if reader.has_files:
        path = reader.path
        siblings: list[StoragePath] = (
            sorted(path.parent.iterdir(), key=str) if path.name.lower().startswith("set-") else []
        )
        if files := [file for file in (*walk_files(path), *siblings) if _OUTCOMES_NAME.fullmatch(file.name)]:
            return [replace(reader, location=str(file.parent)).get_table(file.name) for file in files]
        if not path.is_dir():
            return []
    return [table] if (table := reader.find_table("outcomes")) else []


def _parse_records(records: Sequence[Record]) -> Iterator[Batch]:
    for record in records:
        if not record.content.startswith(_HEADER_LINE.encode()):
            raise IcuflowError(f"{record.location}, line 1 is not {_HEADER_LINE}.")
    line_counts = np.array([record.content.count(b"\n") + 1 for record in records])
    locate_row = build_row_locator(records, line_counts, first_line_number=1)
    text = b"\n".join(record.content for record in records).decode(errors="replace")
    lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
    fields = lines.set(pl.Series(lines == _HEADER_LINE) | (lines == ""), None).str.splitn(",", 3)
    rows = fields.struct.rename_fields(_HEADER[1:]).struct.unnest()
    if short_rows := (rows["Time"].is_not_null() & rows["Value"].is_null()).arg_true().to_list():
        raise IcuflowError(f"{locate_row(short_rows[0])} has fewer than 3 fields. If truncated, download it again.")
    record_ids = pl.Series([record.id for record in records]).gather(np.repeat(np.arange(len(records)), line_counts))
    yield Batch(rows.with_columns(RecordID=pl.when(pl.col("Time").is_not_null()).then(record_ids)), locate_row)


def _parse_number(column: str) -> pl.Expr:
    """Parse `column` as numbers. In every column, −1 means null."""
    return pl.col(column).cast(pl.Float64, strict=False).replace(-1, None)


def _select_descriptors(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.filter(pl.col("code").is_in(_DESCRIPTOR_CODES))
    return rows.select(read_ids(rows, "stay_id"), "code", _parse_number("value"))


def _build_stays(descriptors: pl.DataFrame) -> pl.DataFrame:
    age, sex, site = (pl.col("value").filter(code=code).max() for code in ("Age", "Gender", "ICUType"))
    stays = descriptors.group_by("stay_id").agg(age=age, sex=sex, site=site)
    return stays.with_columns(
        pl.col("sex").replace_strict(_SEX_BY_CODE, default=None, return_dtype=pl.String),
        pl.col("site").replace_strict(_SITE_BY_CODE, default=None, return_dtype=pl.String),
        patient_id="stay_id",
        admit_time=UNDATED_ADMISSION,
        observed_until=UNDATED_ADMISSION + _OBSERVATION_PERIOD,
    )


def _parse_outcomes(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(read_ids(rows, "stay_id"), parse_flags(rows, "died"), *map(_parse_number, _HINDSIGHT))


def _add_end_times(stays: pl.DataFrame) -> pl.DataFrame:
    """Add the death and discharge times to `stays`.

    Day d is the interval (d, d + 1] days after admission. Every stay lasted 48 h, even if its day count is lower.
    """

    def get_day_start(day: pl.Expr) -> pl.Expr:
        return pl.col("admit_time") + pl.duration(days=day.clip(lower_bound=_OBSERVATION_PERIOD.days))

    died, survival_days, stay_days = pl.col("died"), pl.col("survival"), pl.col("length_of_stay")
    death_day = get_day_start(pl.coalesce(pl.when(survival_days >= 0).then(survival_days), stay_days))
    return stays.with_columns(
        death_after=pl.when(died).then(death_day),
        death_time=pl.when(died).then(death_day + _DAY),
        hospital_discharge_time=pl.when(died).then(death_day).otherwise(get_day_start(stay_days)) + _DAY,
    )


def _transform_events(rows: pl.DataFrame) -> pl.DataFrame:
    time_fields = rows["time"].str.split_exact(":", 1).struct.unnest().cast(pl.Int32, strict=False)
    offsets = time_fields.select(pl.duration(hours="field_0", minutes="field_1")).to_series()
    reject_cells(rows, offsets.is_null() & rows["time"].is_not_null(), "time", "expected a time such as 35:19.")
    drop_reason = pl.when(pl.col("code").is_in(_DESCRIPTOR_CODES)).then(pl.lit("describes the stay"))
    return rows.select("stay_id", "code", _parse_number("value"), ROW_INDEX, time=offsets, drop=drop_reason)


_FORMAT = RecordFormat(
    title="PhysioNet 2012",
    header=_HEADER,
    record_pattern=r"\d+\.(?:txt|csv)",
    record_prefix_pattern=r"\d",
    set_pattern=r"set-[a-z0-9]+",
    archive_prefix_pattern=r"set-[a-z0-9]",
    example_set="set-a/ or set-a.tar.gz",
    parse_records=_parse_records,
)

SOURCE = Source(_read_extract, has_shifted_dates=True)
