"""The PhysioNet/Computing in Cardiology Challenge 2019: one file for each stay, with one row for each hour."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl

from icuflow.cleaning.cells import as_text, parse_numbers
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.timestamps import UNDATED_ADMISSION
from icuflow.errors import IcuflowError
from icuflow.readers.batch import ROW_INDEX, Batch, reject_cells
from icuflow.readers.headers import normalize_column_name
from icuflow.readers.table_reader import TableReader
from icuflow.sources.concept_listing import list_source_concepts
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.physionet.record_files import Record, RecordFormat, build_row_locator, find_records
from icuflow.timelines.facts import SourceFacts

_NAME = "physionet-2019"
_HOUR, _LABEL, _IONIZED_CALCIUM = "ICULOS", "SepsisLabel", "IonizedCalcium"
_KEY_COLUMNS = {"stay_id": "RecordID", _HOUR: _HOUR}
_STAY_COLUMNS = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime")
_VALUE_COLUMNS = tuple(code for code in load_code_maps(_NAME)["records"].codes if code not in (_HOUR, _IONIZED_CALCIUM))
_ATTRIBUTES = ("age", "sex", "unit_type", "hospital_admit_time")
_MIN_TOTAL_CALCIUM = 2
_MAX_HOUR = 365 * 24
_SEPARATORS = (b"|", b"\t", b";", b",")
_SET_PATTERN = re.compile(r"set[ _-]?([AB])(?![a-z])", re.IGNORECASE)
_SITE_BY_LEADING_DIGIT = {"0": "A", "1": "B"}


def _read_extract(reader: TableReader, options: SourceOptions) -> SourceExtract:
    table = find_records(reader, _FORMAT)
    selection = table.select_columns(_KEY_COLUMNS, {"site": "Set"} | {name: name for name in _STAY_COLUMNS})
    stays = _build_stays(reader.collect_selection(selection, partial(_summarize_records, options)), table.location)
    selection = table.select_columns(_KEY_COLUMNS, _VALUE_COLUMNS)
    events = EventTable(selection, load_code_maps(_NAME)["records"], partial(_transform_events, options))
    facts = SourceFacts(
        name=_NAME,
        no_icu_deaths="PhysioNet 2019 records no deaths",
        declared_inputs=(*sorted(list_source_concepts(_NAME)), *_ATTRIBUTES),
    )
    return SourceExtract(facts, stays, (events,))


def _parse_values(rows: pl.DataFrame, column: str, options: SourceOptions) -> pl.Series:
    values = parse_numbers(rows, column, options.decimal_mark)
    if rows[column].dtype == pl.String:
        reject_cells(rows, values.is_null() & as_text(rows[column]).is_not_null(), column, "expected a number or NaN.")
    return values


def _parse_hours(rows: pl.DataFrame, options: SourceOptions) -> pl.Series:
    hours = _parse_values(rows, _HOUR, options)
    is_valid = (hours.is_between(1, _MAX_HOUR) & (hours == hours.floor())).fill_null(False)
    reject_cells(rows, ~is_valid, _HOUR, f"expected a whole number of hours from 1 to {_MAX_HOUR:,}.")
    return hours


def _summarize_records(options: SourceOptions, rows: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each record in `rows`, with the stay's columns as its earliest row states them."""
    numbers = (_parse_values(rows, name, options) for name in _STAY_COLUMNS)
    rows = rows.select(read_ids(rows, "stay_id"), _parse_hours(rows, options), *numbers, "site")
    return _merge_summaries(rows.with_columns(last_hour=_HOUR, row_count=pl.lit(1, pl.Int64)))


def _merge_summaries(summaries: pl.DataFrame) -> pl.DataFrame:
    # A later row never fills a column, because the stay's features would then depend on its future.
    first_values = pl.col(*_STAY_COLUMNS, "site", _HOUR).get(pl.col(_HOUR).arg_min())
    return summaries.group_by("stay_id").agg(first_values, pl.max("last_hour"), pl.sum("row_count"))


def _build_stays(summaries: pl.DataFrame, location: str) -> pl.DataFrame:
    """Convert the `summaries` of each batch to stays. A record's end is no discharge, so it sets `observed_until`."""
    stays = _merge_summaries(summaries)
    if record_count := len(stays.filter(pl.col("row_count") > pl.col("last_hour") - pl.col(_HOUR) + 1)):
        raise IcuflowError(
            f"{location}: {record_count:,} records repeat a value of {_HOUR}, or share their file name with another. "
            "Keep one copy of each record."
        )

    def convert_to_time(column: str) -> pl.Expr:
        return UNDATED_ADMISSION + pl.duration(seconds=(pl.col(column) * 3600).round().cast(pl.Int64, strict=False))

    published_site = pl.col("stay_id").str.extract(r"^p(\d)\d{5}$").replace_strict(_SITE_BY_LEADING_DIGIT, default=None)
    return stays.select(
        "stay_id",
        patient_id="stay_id",
        site=pl.coalesce(pl.col("site").cast(pl.String), published_site),
        age="Age",
        sex=pl.col("Gender").replace_strict({0: "F", 1: "M"}, default=None, return_dtype=pl.String),
        unit_type=pl.when(Unit1=1).then(pl.lit("MICU")).when(Unit2=1).then(pl.lit("SICU")),
        admit_time=UNDATED_ADMISSION,
        hospital_admit_time=convert_to_time("HospAdmTime"),
        observed_from=convert_to_time(_HOUR),
        observed_until=convert_to_time("last_hour"),
    )


def _transform_events(options: SourceOptions, rows: pl.DataFrame) -> pl.DataFrame:
    """Unpivot `rows` to events. A row summarizes the hour that ends at its ICULOS, and is known then."""
    hours = _parse_hours(rows, options)
    columns = {name: _parse_values(rows, name, options) for name in _VALUE_COLUMNS}
    is_ionized = columns["Calcium"] < _MIN_TOTAL_CALCIUM
    columns[_IONIZED_CALCIUM] = columns["Calcium"].set(~is_ionized.fill_null(False), None)
    columns["Calcium"] = columns["Calcium"].set(is_ionized.fill_null(False), None)
    columns[_HOUR] = hours
    reject_cells(rows, ~columns[_LABEL].is_in([0.0, 1.0]).fill_null(True), _LABEL, "expected 0 or 1.")
    keys = rows.select("stay_id", ROW_INDEX, time=pl.duration(hours=pl.lit(hours.cast(pl.Int64))))
    return pl.concat(
        (
            keys.filter(values.is_not_null()).with_columns(code=pl.lit(code), value=values.drop_nulls())
            for code, values in columns.items()
        ),
        rechunk=True,
    )


def _parse_records(records: Sequence[Record]) -> Iterator[Batch]:
    """Yield a batch for each run of `records` that have the same header."""
    for header, group in groupby(records, lambda record: record.content.partition(b"\n")[0].strip()):
        yield _parse_run(header, list(group))


def _parse_run(header: bytes, records: list[Record]) -> Batch:
    separator = max(_SEPARATORS, key=header.count)
    names = [normalize_column_name(name.strip(b'" ').decode(errors="replace")) for name in header.split(separator)]
    if _HOUR.lower() not in names or len(set(names)) < len(names):
        raise IcuflowError(f"{records[0].location}, line 1 must name each column once, and {_HOUR} among them.")
    bodies = [_get_validated_body(record, separator, len(names)) for record in records]
    row_counts = np.array([body.count(b"\n") + 1 for body in bodies])
    read_rows = partial(
        pl.read_csv, b"\n".join(bodies), has_header=False, separator=separator.decode(), quote_char=None
    )
    try:
        rows = read_rows(schema=dict.fromkeys(names, pl.Float64), null_values="NaN")
    except pl.exceptions.ComputeError:  # As text, an invalid cell gets an error with its line and column.
        rows = read_rows(schema=dict.fromkeys(names, pl.String), encoding="utf8-lossy")
        rows = rows.with_columns(pl.all().str.strip_chars('" '))
    record_indices = np.repeat(np.arange(len(records)), row_counts)
    has_cells = pl.any_horizontal(pl.col(name).is_not_null() for name in names)
    rows = rows.with_columns(
        recordid=pl.when(has_cells).then(pl.Series([record.id for record in records]).gather(record_indices)),
        set=pl.when(has_cells).then(pl.Series(map(_find_set_name, records), dtype=pl.String).gather(record_indices)),
    )
    return Batch(rows, build_row_locator(records, row_counts, first_line_number=2))


def _get_validated_body(record: Record, separator: bytes, field_count: int) -> bytes:
    """Return the lines of `record` after its header, with empty fields for a blank line."""
    body = record.content.partition(b"\n")[2]
    if not body:
        raise IcuflowError(f"{record.location} has no rows. Remove it or, if it is truncated, download it again.")
    if body.count(separator) == (field_count - 1) * (body.count(b"\n") + 1):
        return body
    lines = [line.strip(b"\r ") or separator * (field_count - 1) for line in body.split(b"\n")]
    for number, line in enumerate(lines, 2):
        if line.count(separator) != field_count - 1:
            raise IcuflowError(
                f"{record.location}, line {number} has {line.count(separator) + 1} fields, and the header has "
                f"{field_count}. If the file is truncated, download it again."
            )
    return b"\n".join(lines)


def _find_set_name(record: Record) -> str | None:
    """Return A or B if the directory or the archive of `record` is named after a set."""
    names = _SET_PATTERN.findall(f"{record.container.name}/{record.name.rpartition('/')[0]}")
    return names[-1].upper() if names else None


_FORMAT = RecordFormat(
    title="PhysioNet 2019",
    header=("RecordID", "Set", _HOUR, *_STAY_COLUMNS, *_VALUE_COLUMNS),
    record_pattern=r"[^.]+\.psv|p\d+\.(?:csv|txt)",
    record_prefix_pattern=r"p\d",
    set_pattern=r"training\w*",
    archive_prefix_pattern="",
    example_set="training_setA/ or training_setA.zip",
    parse_records=_parse_records,
)

SOURCE = Source(_read_extract, has_shifted_dates=True)
