"""Generated MIMIC-IV tables as the source `mimic-iv` understands them, from which the other formats are written."""

import polars as pl

from icuflow.cleaning.cleaner import EventCleaner
from icuflow.cleaning.code_maps import load_code_maps
from icuflow.concepts.dictionary import load_dictionary

_MASKED_ANCHOR_AGE, _MASKED_AGE = 91, 90
_READING_COLUMNS = {"code": "itemid", "time": "charttime", "value": "valuenum", "unit": "valueuom", "text": "value"}
_INTERVAL_COLUMNS = {"code": "itemid", "time": "starttime", "end": "endtime"}
_EVENT_COLUMNS = {
    "icu/chartevents": _READING_COLUMNS,
    "hosp/labevents": _READING_COLUMNS,
    "icu/outputevents": _READING_COLUMNS | {"value": "value"},
    "icu/inputevents": _INTERVAL_COLUMNS | {"value": "rate", "unit": "rateuom", "weight": "patientweight"},
    "icu/procedureevents": _INTERVAL_COLUMNS | {"value": "value"},
}
_SPECIMEN_TYPE_ITEM = 52033


def build_clean_events(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return the measurements, outputs, infusions and procedures of `tables`, a batch of `draw_tables`.

    The columns are `patient_id`, `admission_id`, `stay_id`, `table`, `concept`, `value` in the concept's unit, `time`,
    `known` and `end`. Rows that `mimic-iv` rejects are left out.
    """
    dictionary, code_maps, frames = load_dictionary(), load_code_maps("mimic-iv"), []
    for path, columns in _EVENT_COLUMNS.items():
        name, rows = path.partition("/")[2], tables[path]
        extra_columns = {"stay_id": pl.col("stay_id")} if name != "labevents" else {"arterial": flag_arterial_rows()}
        rows = rows.select(
            patient_id="subject_id", admission_id="hadm_id", known="storetime", **columns, **extra_columns
        )
        events = EventCleaner(code_maps[name], dictionary).clean_rows(rows).events
        frames.append(events.with_columns(table=pl.lit(name)))
    events = pl.concat(frames, how="diagonal_relaxed").with_columns(convert_to_times("time", "known", "end"))
    names = pl.Series(list(dictionary))
    events = events.with_columns(
        concept=names.gather(events["concept"]),
        end=pl.coalesce("end", pl.col("time") + pl.col("lasts").abs().cast(pl.Duration("us"))),
    )
    ranges = {name: concept.range[1] for name, concept in dictionary.items()}
    events = events.filter(pl.col("value") <= pl.col("concept").replace_strict(ranges))  # netting would check these
    return events.drop("item", "lasts", "net").sort("patient_id", "time", "concept", "known", "value", "stay_id")


def build_clean_admissions(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return hosp/admissions of `tables`, with timestamps as its times.

    It gains `sex`, `age`, `died`, `death_time`, the patient's `date_of_death`, and `transferred`.
    """
    patients = tables["hosp/patients"].select("subject_id", "anchor_age", "anchor_year", sex="gender", dod="dod")
    rows = tables["hosp/admissions"].drop("anchor_age", "anchor_year", "sex", "dod", strict=False)
    rows = rows.join(patients, on="subject_id", how="left", maintain_order="left")
    rows = rows.with_columns(convert_to_times("admittime", "dischtime", "deathtime"))
    age = pl.col("anchor_age") + pl.col("admittime").dt.year() - pl.col("anchor_year")
    died = (pl.col("hospital_expire_flag") == 1) | pl.col("deathtime").is_not_null()
    return rows.with_columns(
        age=pl.when(pl.col("anchor_age") >= _MASKED_ANCHOR_AGE).then(_MASKED_AGE).otherwise(age),
        died=died,
        death_time=pl.when(died).then(pl.coalesce("deathtime", "dischtime")),
        date_of_death="dod",
        transferred=pl.col("discharge_location") == "ACUTE HOSPITAL",
    )


def flag_arterial_rows() -> pl.Expr:
    """Return whether the specimen of each row of hosp/labevents is arterial."""
    specimen_type = pl.col("value").filter(pl.col("itemid") == _SPECIMEN_TYPE_ITEM).first().over("specimen_id")
    return specimen_type.str.starts_with("ART")


def convert_to_times(*names: str) -> pl.Expr:
    """Return the columns `names`, which hold Unix seconds, as timestamps."""
    return (pl.col(*names).cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))
