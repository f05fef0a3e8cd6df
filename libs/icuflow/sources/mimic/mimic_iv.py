"""MIMIC-IV 2.2 and 3.x."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import polars as pl

from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.ids import read_ids
from icuflow.cleaning.infusions import mark_continuations
from icuflow.cleaning.stay_columns import join_stay_table
from icuflow.cleaning.timestamps import convert_to_local
from icuflow.readers.table_reader import TableReader
from icuflow.sources.interface import Source, SourceExtract
from icuflow.sources.mimic.infection import list_infection_specs
from icuflow.sources.mimic.specimens import MIMIC_IV_SPECIMEN_TYPE, join_specimens, read_specimens
from icuflow.sources.mimic.stays import MimicOptions, MimicRelease, read_mimic_stays
from icuflow.sources.table_specs import EventTableSpec, add_event_tables
from icuflow.timelines.facts import GENERATED_MARKER

DEATH_FOLLOW_UP = timedelta(days=365)

_RELEASE = MimicRelease(
    "mimic-iv", "stay_id", ("ACUTE HOSPITAL",), "icd_code", icd_version=None, death_follow_up=DEATH_FOLLOW_UP
)
_MASKED_ANCHOR_AGE = 91


def _read_extract(reader: TableReader, options: MimicOptions) -> SourceExtract:
    extract = read_mimic_stays(reader, options, _RELEASE)
    stays = _add_demographics(extract.stays, reader, options.time_zone)
    is_generated = reader.has_files and (reader.path / GENERATED_MARKER).exists()
    extract = replace(extract, stays=stays, facts=extract.facts.model_copy(update={"generated": is_generated}))
    specimens = read_specimens(reader, MIMIC_IV_SPECIMEN_TYPE, "specimen_id")
    specs = _list_table_specs(_RELEASE.get_stay_column(options), specimens)
    return add_event_tables(extract, reader, specs, load_code_maps("mimic-iv"), options)


def _add_demographics(stays: pl.DataFrame, reader: TableReader, time_zone: str | None) -> pl.DataFrame:
    columns = {"patient_id": "subject_id", "sex": "gender", "anchor_age": "anchor_age", "anchor_year": "anchor_year"}
    patients = reader.read_table("patients", columns, ["anchor_year_group"])
    anchor_age, anchor_year = (pl.col(name).cast(pl.Float64, strict=False) for name in ("anchor_age", "anchor_year"))
    admission_year = convert_to_local(pl.coalesce("hospital_admit_time", "admit_time"), time_zone).dt.year()
    age_years = anchor_age + admission_year - anchor_year
    age = pl.when(anchor_age >= _MASKED_ANCHOR_AGE).then(pl.lit("> 89")).otherwise(age_years.cast(pl.String))
    stays = join_stay_table(stays, patients, "patient_id", "patients")
    return stays.with_columns(age=age).drop("anchor_age", "anchor_year")


def _list_table_specs(stay_column: str, specimens: pl.DataFrame) -> list[EventTableSpec]:
    reading = {"stay_id": stay_column, "code": "itemid", "time": "charttime"}
    interval = {"stay_id": stay_column, "code": "itemid", "time": "starttime", "end": "endtime"}
    lab = {"patient_id": "subject_id", "code": "itemid", "time": "charttime", "value": "valuenum"}
    known = {"known": "storetime"}
    result = known | {"unit": "valueuom", "text": "value"}
    lab_optional = result | {"specimen": "specimen_id", "comment": "comments"}
    order = known | {"weight": "patientweight", "status": "statusdescription"}
    return [
        EventTableSpec("chartevents", reading | {"value": "valuenum"}, result, required=True, prefilter=True),
        EventTableSpec("labevents", lab, lab_optional, partial(_transform_labs, specimens), prefilter=True),
        EventTableSpec("outputevents", reading | {"value": "value"}, known | {"unit": "valueuom"}),
        EventTableSpec("inputevents", interval | {"value": "rate", "unit": "rateuom"}, order, mark_continuations),
        EventTableSpec("procedureevents", interval, known | {"value": "value"}),
        *list_infection_specs(has_order_times=True),
    ]


def _transform_labs(specimens: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    # A result beyond the limit of detection, such as <0.01, is often only in the comments.
    text = pl.coalesce(pl.col("text").cast(pl.String).replace("___", None), "comment")
    rows = rows.with_columns(read_ids(rows, "specimen"), text=text)
    return join_specimens(specimens, rows).drop("comment")


SOURCE = Source(_read_extract, MimicOptions, has_shifted_dates=True)
