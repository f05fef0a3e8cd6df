"""MIMIC-III 1.4, with both its CareVue and its MetaVision records."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import polars as pl

from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.infusions import mark_continuations
from icuflow.cleaning.stay_attributes import compute_age
from icuflow.cleaning.stay_columns import join_stay_table
from icuflow.cleaning.timestamps import convert_to_local, parse_instants
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import Source, SourceExtract
from icuflow.sources.mimic.infection import list_infection_specs
from icuflow.sources.mimic.specimens import MIMIC_III_SPECIMEN_TYPE, join_specimens, read_specimens
from icuflow.sources.mimic.stays import MimicOptions, MimicRelease, read_mimic_stays
from icuflow.sources.table_specs import EventTableSpec, add_event_tables

MARKED_AS_ERROR = "marked as an error"
ORDER_REWRITTEN = "order rewritten or cancelled"

_TRANSFER_LOCATIONS = ("SHORT TERM HOSPITAL", "DISC-TRAN CANCER/CHLDRN H", "DISC-TRAN TO FEDERAL HC")
_RELEASE = MimicRelease(
    "mimic-iii", "icustay_id", _TRANSFER_LOCATIONS, "icd9_code", icd_version=9, death_follow_up=timedelta(days=90)
)
_SPECIMEN_KEY = ("subject_id", "charttime")
"""MIMIC-III has no specimen id, so the patient and the time identify a specimen."""


def _read_extract(reader: TableReader, options: MimicOptions) -> SourceExtract:
    extract = read_mimic_stays(reader, options, _RELEASE)
    stays = _add_demographics(extract.stays, reader, options)
    if options.stays == "icu":
        charting_systems = reader.read_table("icustays", {"stay_id": "icustay_id"}, ["dbsource"])
        stays = join_stay_table(stays, charting_systems, "stay_id", "icustays")
    code_maps = dict(load_code_maps("mimic-iii"))
    code_maps |= {f"{name}_mv": code_maps[name] for name in ("inputevents", "procedureevents")}
    specimens = read_specimens(reader, MIMIC_III_SPECIMEN_TYPE, _SPECIMEN_KEY)
    specs = _list_table_specs(_RELEASE.get_stay_column(options), specimens)
    return add_event_tables(replace(extract, stays=stays), reader, specs, code_maps, options)


def _add_demographics(stays: pl.DataFrame, reader: TableReader, options: MimicOptions) -> pl.DataFrame:
    """Add `sex` and `age` to `stays`. A masked birth date gives an age of 300, which the stay rules top-code."""
    columns = {"patient_id": "subject_id", "sex": "gender", "dob": "dob"}
    patients = reader.read_table(
        "patients", columns, (), lambda rows: rows.with_columns(parse_instants(rows, "dob", options))
    )
    age = compute_age(*(convert_to_local(pl.col(name), options.time_zone) for name in ("admit_time", "dob")))
    return join_stay_table(stays, patients, "patient_id", "patients").with_columns(age=age).drop("dob")


def _list_table_specs(stay_column: str, specimens: pl.DataFrame) -> list[EventTableSpec]:
    # Some rows have no stay id, and are linked by their patient and time.
    ids = {"stay_id": stay_column, "patient_id": "subject_id", "code": "itemid"}
    reading, interval = ids | {"time": "charttime"}, ids | {"time": "starttime", "end": "endtime"}
    lab = {"patient_id": "subject_id", "code": "itemid", "time": "charttime", "value": "valuenum"}
    rate, result = {"value": "rate", "unit": "rateuom"}, {"unit": "valueuom", "text": "value"}
    known = {"known": "storetime"}
    chart, chart_optional = reading | {"value": "valuenum"}, known | result | {"error": "error"}
    order, output = known | {"status": "statusdescription"}, known | {"unit": "valueuom", "error": "iserror"}
    transform_labs = partial(join_specimens, specimens)
    return [
        EventTableSpec("chartevents", chart, chart_optional, _mark_errors, required=True, prefilter=True),
        EventTableSpec("labevents", lab, {**result, "specimen": _SPECIMEN_KEY}, transform_labs, prefilter=True),
        EventTableSpec("outputevents", reading | {"value": "value"}, output, _mark_errors),
        EventTableSpec("inputevents_cv", reading | rate, known | {"stopped": "stopped"}, _set_stopped_rates_to_zero),
        EventTableSpec("inputevents_mv", interval | rate, order | {"weight": "patientweight"}, _transform_infusions),
        EventTableSpec("procedureevents_mv", interval, order | {"value": "value"}, _mark_rewritten_orders),
        *list_infection_specs(has_order_times=False),
    ]


def _mark_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """Mark the `rows` whose `error` is 1 to be dropped. CareVue leaves the column null, which is not an error."""
    is_error = pl.col("error").cast(pl.Float64, strict=False) == 1
    return rows.with_columns(drop=pl.when(is_error).then(pl.lit(MARKED_AS_ERROR))).drop("error")


def _mark_rewritten_orders(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(drop=pl.when(status="Rewritten").then(pl.lit(ORDER_REWRITTEN))).drop("status")


def _transform_infusions(rows: pl.DataFrame) -> pl.DataFrame:
    return mark_continuations(_mark_rewritten_orders(rows).with_columns(rows["status"]))


def _set_stopped_rates_to_zero(rows: pl.DataFrame) -> pl.DataFrame:
    """Set the rate to 0 in `rows` that stop a drug, since they may repeat its last rate, which would then persist."""
    is_running = ~pl.col("stopped").cast(pl.String).str.contains("^(Stopped|D/C)").fill_null(False)
    value = pl.when(is_running).then(pl.col("value").cast(pl.String)).otherwise(pl.lit("0"))
    return rows.with_columns(value=value, unit=pl.when(is_running).then("unit")).drop("stopped")


SOURCE = Source(_read_extract, MimicOptions, has_shifted_dates=True)
