"""The COVID-19 admissions to Tongji Hospital that Yan et al. 2020 published: one sheet of laboratory results."""

from dataclasses import replace
from functools import partial

import polars as pl

from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_columns import parse_stay_columns
from icuflow.cleaning.time_zones import pop_zone_flags
from icuflow.cleaning.wide_tables import unpivot_columns
from icuflow.readers.batch import ROW_INDEX
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import EventTable, Source, SourceExtract
from icuflow.sources.table_specs import require_mapped_columns
from icuflow.timelines.facts import SourceFacts

URINALYSIS = "cell count in urine"

_WORKBOOK_NAME = "time_series_375_prerpocess_en"  # The misspelling is the publisher's.
_STAY_ID_COLUMN = {"stay_id": "PATIENT_ID"}
_TIME_COLUMNS = {"admit_time": "Admission time", "discharge_time": "Discharge time"}
_STAY_COLUMNS = _STAY_ID_COLUMN | _TIME_COLUMNS | {"died": "outcome"}
_OPTIONAL_COLUMNS = {"age": "age", "sex": "gender"}
_CELL_COUNT_CODES = ("White blood cell count", "Red blood cell count")
_NO_ICU_DEATHS = "its stays are hospital admissions, and it does not record ICU care"


def _read_extract(reader: TableReader, options: SourceOptions) -> SourceExtract:
    if reader.has_files and reader.path.is_file():
        table = replace(reader, location=str(reader.path.parent)).get_table(reader.path.name)
    else:
        table = reader.get_table(_WORKBOOK_NAME)
    stays = reader.collect_selection(
        table.select_columns(_STAY_COLUMNS, _OPTIONAL_COLUMNS), partial(_parse_stays, options)
    )
    stays, zoned_times = pop_zone_flags(stays, options)
    codes = load_code_maps("tongji")["results"]
    require_mapped_columns(table, codes, [*_STAY_COLUMNS.values(), *_OPTIONAL_COLUMNS.values(), "RE_DATE"])
    selection = table.select_columns(_STAY_ID_COLUMN | {"time": "RE_DATE"}, [*codes.codes, "PH value"])
    events = EventTable(selection, codes, _unpivot_results, options, has_code_columns=True)
    facts = SourceFacts(name="tongji", no_icu_deaths=_NO_ICU_DEATHS, zoned_times=zoned_times)
    return SourceExtract(facts, stays, (events,))


def _parse_stays(options: SourceOptions, rows: pl.DataFrame) -> pl.DataFrame:
    """Return one stay for each patient in `rows`. Only a patient's first row has the id."""
    stays = parse_stay_columns(rows.drop_nulls("stay_id").unique("stay_id", keep="first"), options)
    return stays.with_columns(
        patient_id="stay_id",
        site=pl.lit("Tongji"),
        sex=pl.col("sex").cast(pl.Float64, strict=False).replace_strict({1: "M", 2: "F"}, default=None),
        hospital_discharge_time="discharge_time",
        covid19=True,
    )


def _unpivot_results(rows: pl.DataFrame) -> pl.DataFrame:
    """Unpivot the results in `rows` to events, and mark the cell counts in urine to be dropped."""
    # Urinalysis shares the blood count's columns. Its rows have a pH and no haemoglobin.
    is_urine = pl.col("PH value").is_not_null() & pl.col("hemoglobin").is_null()
    columns = [name for name in rows.columns if name not in ("stay_id", "time", "PH value", ROW_INDEX)]
    rows = rows.with_columns(pl.col("stay_id").forward_fill(), is_urine=is_urine).drop("PH value")
    drop_reason = pl.when(pl.col("is_urine") & pl.col("code").is_in(_CELL_COUNT_CODES)).then(pl.lit(URINALYSIS))
    return unpivot_columns(rows, columns).with_columns(drop=drop_reason).drop("is_urine")


SOURCE = Source(_read_extract)
