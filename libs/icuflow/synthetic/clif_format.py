"""Generated records as Parquet tables of CLIF 3.0."""

from datetime import timedelta

import polars as pl

from icuflow.concepts.dictionary import load_dictionary
from icuflow.sources.clif.codes import load_clif_codes, normalize_categories
from icuflow.synthetic.clean_records import build_clean_admissions, build_clean_events, convert_to_times

_OXYGEN_DEVICE_ITEM = 226732
_DEVICES = {
    "None": "room_air",
    "Nasal cannula": "nasal_cannula",
    "High flow nasal cannula": "hfnc",
    "Endotracheal tube": "imv",
}
_MODES = {2.0: "ps_or_cpap", 3.0: "aprv", 4.0: "acvc"}
_FLUIDS = {"BLOOD CULTURE": "blood_buffy", "URINE": "genito_urinary_tract", "SPUTUM": "respiratory_tract"}
_DIALYSIS_ROW_DURATION = timedelta(hours=2)
"""The `lasts` of a dialysis setting in conf/sources/clif.yaml."""
_ID = pl.col("admission_id").alias("hospitalization_id")
_TIME, _VALUE = pl.col("time"), pl.col("value")


def convert_tables(tables: dict[str, pl.DataFrame], first_stay_index: int) -> dict[str, pl.DataFrame]:
    """Return the rows of each CLIF table. See `formats.Converter`."""
    admissions = build_clean_admissions(tables)
    events = _assign_admissions(build_clean_events(tables), admissions)
    procedures = events.filter(table="procedureevents")
    frames = {
        "patient": _build_patients(admissions),
        "hospitalization": _build_hospitalizations(admissions),
        "adt": _build_unit_rows(tables["icu/icustays"]),
        "vitals": _select_events(events, "vitals").select(
            _ID, recorded_dttm="known", measured_dttm="time", vital_category="code", vital_value="value"
        ),
        "labs": _build_labs(events),
        "patient_assessments": _build_assessments(events),
        "respiratory_support": _build_respiratory_support(events, tables["icu/chartevents"]),
        "airway": procedures.filter(concept="ventilation").select(
            _ID, placed_dttm="time", removed_dttm="end", airway_category=pl.lit("ett")
        ),
        "renal_replacement_therapy": _build_dialysis_settings(procedures.filter(concept="dialysis")),
        "output": _select_events(events, "output").select(
            _ID, recorded_dttm="time", output_category="code", output_value="value", output_unit="unit"
        ),
        "invasive_hemodynamics": _select_events(events, "invasive_hemodynamics").select(
            _ID, recorded_dttm="time", measurement_category="code", measurement_value="value"
        ),
        "medication_admin_continuous": _build_infusions(events),
        "medication_admin_intermittent": _build_doses(tables["hosp/prescriptions"]),
        "microbiology_culture": _build_cultures(tables["hosp/microbiologyevents"]),
    }
    columns = (pl.col("^.*_id$").cast(pl.String), pl.col("^.*_dttm$").dt.replace_time_zone("UTC"))
    return {f"clif_{name}.parquet": rows.with_columns(columns) for name, rows in frames.items()}


def _assign_admissions(events: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Give each of `events` that lacks an admission the patient's nearest, since CLIF requires one."""
    starts = admissions.select(patient_id=pl.col("subject_id").cast(events.schema["patient_id"]), time="admittime")
    starts = starts.with_columns(nearest_id=admissions["hadm_id"]).sort("patient_id", "time")
    events = events.join_asof(starts, on="time", by="patient_id", strategy="nearest", check_sortedness=False)
    return events.with_columns(admission_id=pl.coalesce("admission_id", "nearest_id"))


def _select_events(events: pl.DataFrame, table_name: str) -> pl.DataFrame:
    """Return the `events` that `table_name` can hold, with their category as `code` and in its `unit`."""
    dictionary = load_dictionary()
    categories: dict[str, tuple[str, str, str, float]] = {}
    for code, (rule, *_) in load_clif_codes()[table_name].codes.items():
        concept = dictionary[rule.concept]
        conversion = concept.find_conversion(rule.unit)
        if conversion and concept.kind != "episode":
            categories.setdefault(
                rule.concept, (rule.concept, code, rule.unit or concept.unit, float(conversion.scale))
            )
    codes = pl.DataFrame(list(categories.values()), ["concept", "code", "unit", "scale"], orient="row")
    rows = events.join(codes, on="concept", maintain_order="left")
    return rows.with_columns(value=_VALUE / pl.col("scale"))


def _build_patients(admissions: pl.DataFrame) -> pl.DataFrame:
    return admissions.unique("subject_id", keep="last", maintain_order=True).select(
        patient_id="subject_id",
        sex_category=pl.col("sex").replace_strict({"F": "female", "M": "male"}),
        death_dttm=pl.coalesce("death_time", pl.col("date_of_death").cast(pl.Datetime("us"))),
    )


def _build_hospitalizations(admissions: pl.DataFrame) -> pl.DataFrame:
    category = pl.when("died").then(pl.lit("expired")).when("transferred").then(pl.lit("acute_care_hosp"))
    return admissions.select(
        patient_id="subject_id",
        hospitalization_id="hadm_id",
        admission_dttm="admittime",
        discharge_dttm="dischtime",
        age_at_admission="age",
        discharge_category=category.otherwise(pl.lit("home")),
    )


def _build_unit_rows(stays: pl.DataFrame) -> pl.DataFrame:
    return stays.select(
        hospitalization_id="hadm_id",
        hospital_id="first_careunit",  # so that the sites are those of the other formats
        in_dttm=convert_to_times("intime"),
        out_dttm=convert_to_times("outtime"),
        location_name="first_careunit",
        location_category=pl.lit("icu"),
    )


def _build_labs(events: pl.DataFrame) -> pl.DataFrame:
    # Simultaneous results need different names, or one would correct the other.
    test_number = pl.int_range(1, pl.len() + 1).over("patient_id", "code", "time")
    return _select_events(events, "labs").select(
        _ID,
        lab_collect_dttm="time",
        lab_result_dttm="known",
        lab_name=pl.format("{} {}", "code", test_number),
        lab_category="code",
        lab_value=_VALUE.cast(pl.String),
        lab_value_numeric="value",
        reference_unit=pl.col("unit").replace("", "(no units)"),
        lab_specimen_category=pl.lit("plasma_blood"),
    )


def _build_assessments(events: pl.DataFrame) -> pl.DataFrame:
    key = ["admission_id", "time", "code"]
    tubes = events.filter(concept="intubated", value=1).select(*key[:2], code=pl.lit("gcs_verbal"), text=pl.lit("1T"))
    rows = _select_events(events, "patient_assessments").join(tubes.unique(), on=key, how="left", maintain_order="left")
    return rows.select(
        _ID, recorded_dttm="time", assessment_category="code", numerical_value="value", categorical_value="text"
    )


def _build_respiratory_support(events: pl.DataFrame, charts: pl.DataFrame) -> pl.DataFrame:
    devices = charts.filter(itemid=_OXYGEN_DEVICE_ITEM).select(
        admission_id="hadm_id",
        time=convert_to_times("charttime"),
        code=pl.lit("device_category"),
        device_category=pl.col("value").cast(pl.String).replace_strict(_DEVICES, default="other"),
    )
    settings = _select_events(events.filter(pl.col("concept") != "resp_rate"), "respiratory_support")
    rows = pl.concat([devices, settings.select("admission_id", "time", "code", "value")], how="diagonal_relaxed")
    rows = rows.with_columns(repeat_index=pl.int_range(pl.len()).over("admission_id", "time", "code"))
    names = [name for name in load_clif_codes()["respiratory_support"].codes if name != "device_category"]
    rows = rows.group_by(_ID, _TIME.alias("recorded_dttm"), "repeat_index", maintain_order=True).agg(
        pl.first("device_category"), *(_VALUE.filter(pl.col("code") == name).first().alias(name) for name in names)
    )
    mode = pl.col("mode_category").replace_strict(_MODES, default=None, return_dtype=pl.String)
    return rows.with_columns(mode, pl.col("fio2_set") / 100).drop("repeat_index")


def _build_dialysis_settings(intervals: pl.DataFrame) -> pl.DataFrame:
    last_time = pl.max_horizontal(_TIME, pl.col("end") - _DIALYSIS_ROW_DURATION)
    times = pl.concat_list(pl.datetime_ranges(_TIME, last_time, "1h"), last_time).list.unique(maintain_order=True)
    rows = intervals.select(_ID, recorded_dttm=times).explode("recorded_dttm")
    return rows.with_columns(mode_category=pl.lit("cvvhdf"), blood_flow_rate=200.0)


def _build_infusions(events: pl.DataFrame) -> pl.DataFrame:
    """Return a row at the start of each rate, and a stop at each end that no other rate continues."""
    rates, key = _select_events(events, "medication_admin_continuous"), ["admission_id", "code", "time"]
    ends = rates.with_columns(time="end")
    rows = pl.concat(
        [
            rates.join(ends, on=key, how="anti").with_columns(action=pl.lit("start")),
            rates.join(ends, on=key, how="semi").with_columns(action=pl.lit("dose_change")),
            ends.join(rates, on=key, how="anti").with_columns(value=0.0, action=pl.lit("stop")),
        ]
    )
    return rows.sort(*key, "value").select(
        _ID,
        admin_dttm="time",
        med_category="code",
        med_route_category=pl.lit("iv"),
        med_dose="value",
        med_dose_unit=pl.col("unit").str.replace_many({"µg": "mcg", "U/": "units/", "/h": "/hr"}),
        mar_action_category="action",
    )


def _build_doses(prescriptions: pl.DataFrame) -> pl.DataFrame:
    return prescriptions.select(
        hospitalization_id="hadm_id",
        admin_dttm=convert_to_times("starttime"),
        med_name="drug",
        med_category=normalize_categories(prescriptions["drug"]),
        med_route_category=pl.col("route").replace_strict({"IV": "iv", "BOTH EYES": "ocular"}, return_dtype=pl.String),
        mar_action_category=pl.lit("given"),
    )


def _build_cultures(cultures: pl.DataFrame) -> pl.DataFrame:
    # CLIF has no dates, so a culture that has only one gets the last second of that day.
    day_start = pl.col("chartdate").cast(pl.String).str.head(10).str.to_datetime("%Y-%m-%d", time_unit="us")
    return cultures.select(
        patient_id="subject_id",
        hospitalization_id="hadm_id",
        collect_dttm=pl.coalesce(convert_to_times("charttime"), day_start + timedelta(days=1, seconds=-1)),
        fluid_name="spec_type_desc",
        fluid_category=pl.col("spec_type_desc").replace_strict(_FLUIDS, default="other_unspecified"),
        method_category=pl.lit("culture"),
    )
