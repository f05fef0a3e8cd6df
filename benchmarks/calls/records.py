"""The same sparse generated patients in each standard, with tables of onsets and labels, and PhysioNet 2019 records."""

from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.harness import get_cached_inputs
from icuflow.synthetic import clif_format, fhir_format, omop_format
from icuflow.synthetic.csv_format import DAY, HOUR
from icuflow.synthetic.formats import FileChunk, open_chunk_writer
from icuflow.synthetic.generate import draw_tables

_BATCH_STAY_COUNT = 1_000
_INCREMENT_SHARE = 0.01
_CHART_INTERVAL_HOURS = 8
_HEART_RATE_AND_MAP_ITEMS = (220045, 220052, 220181)
_WEIGHT_ITEM = 226512
_CREATININE_LACTATE_AND_PLATELET_ITEMS = (50912, 50813, 51265)
_PHYSIONET_HEADER = (
    "HR O2Sat Temp SBP MAP DBP Resp EtCO2 BaseExcess HCO3 FiO2 pH PaCO2 SaO2 AST BUN Alkalinephos Calcium Chloride "
    "Creatinine Bilirubin_direct Glucose Lactate Magnesium Phosphate Potassium Bilirubin_total TroponinI Hct Hgb PTT "
    "WBC Fibrinogen Platelets Age Gender Unit1 Unit2 HospAdmTime ICULOS SepsisLabel"
)
_PHYSIONET_ROW_COUNT = 38


def generate_inputs(stay_count: int) -> Path:
    """Return the cached directory of omop, increment, clif, fhir, physionet-2019, onsets.csv and labels.csv."""
    return get_cached_inputs(f"calls-{stay_count}", partial(_write_inputs, stay_count))


def _write_inputs(stay_count: int, directory: Path) -> None:
    stay_frames = []
    with open_chunk_writer(directory) as write_chunk:

        def write_files(prefix: str, frames: dict[str, pl.DataFrame]) -> None:
            for name, rows in frames.items():
                write_chunk(prefix + name, FileChunk.from_rows(name, rows))

        for first_index in range(0, stay_count, _BATCH_STAY_COUNT):
            tables = _draw_sparse_tables(min(_BATCH_STAY_COUNT, stay_count - first_index), first_index)
            write_files("omop/", omop_format.convert_tables(tables, first_index))
            write_files("clif/", clif_format.convert_tables(tables, first_index))
            write_files(f"fhir/{first_index}-", fhir_format.convert_tables(tables, first_index))
            stay_frames.append(tables["icu/icustays"])
        tables = _draw_sparse_tables(round(stay_count * _INCREMENT_SHARE), stay_count)
        write_files("increment/", omop_format.convert_tables(tables, stay_count))
    _write_user_tables(pl.concat(stay_frames), directory)
    _write_physionet_records(stay_count, directory / "physionet-2019/training_setA")


def _draw_sparse_tables(stay_count: int, first_stay_index: int) -> dict[str, pl.DataFrame]:
    """Return a batch of `draw_tables` with few readings of the items that the outcomes need."""
    with patch("icuflow.synthetic.charts.draw_nursing_rows", return_value=[]):  # most of the time, and all unmapped
        tables, item = draw_tables(stay_count, first_stay_index, seed=0), pl.col("itemid")
    is_selected_hour = pl.col("charttime") // HOUR % _CHART_INTERVAL_HOURS == 0
    is_selected = (item.is_in(_HEART_RATE_AND_MAP_ITEMS) & is_selected_hour) | (item == _WEIGHT_ITEM)
    return tables | {
        "icu/chartevents": tables["icu/chartevents"].filter(is_selected),
        "icu/outputevents": tables["icu/outputevents"].gather_every(2),
        "hosp/labevents": tables["hosp/labevents"].filter(item.is_in(_CREATININE_LACTATE_AND_PLATELET_ITEMS)),
    }


def _write_user_tables(stays: pl.DataFrame, directory: Path) -> None:
    """Write an onset in the middle of every fifth stay, and a label for each day of each stay."""
    duration = pl.col("outtime") - pl.col("intime")
    stays.gather_every(5).select("stay_id", hour=duration // HOUR // 2).write_csv(directory / "onsets.csv")
    samples = stays.select("stay_id", hour=pl.int_ranges(24, duration // DAY * 24 + 1, 24)).explode("hour").drop_nulls()
    samples.with_columns(label_24h=pl.int_range(pl.len()) % 5 == 0).write_csv(directory / "labels.csv")


def _write_physionet_records(stay_count: int, directory: Path) -> None:
    rng, index = np.random.default_rng(0), np.arange(stay_count * _PHYSIONET_ROW_COUNT)
    columns = {name: pl.lit(rng.normal(85, 10, index.size).round()) for name in ("HR", "MAP")}
    columns |= {"Age": pl.lit(60), "Gender": pl.lit(0), "HospAdmTime": pl.lit(-1), "SepsisLabel": pl.lit(0)}
    columns["ICULOS"] = pl.lit(index % _PHYSIONET_ROW_COUNT + 1)
    rows = pl.select(columns.get(name, pl.lit(None, pl.Float64)).alias(name) for name in _PHYSIONET_HEADER.split())
    header, *lines = rows.write_csv(separator="|", null_value="NaN").splitlines(keepends=True)
    directory.mkdir(parents=True)
    for number, start in enumerate(range(0, len(lines), _PHYSIONET_ROW_COUNT)):
        (directory / f"p{number:06}.psv").write_text("".join([header, *lines[start : start + _PHYSIONET_ROW_COUNT]]))
