"""Writes generated records as a FHIR R4 bulk export.

An observation has its LOINC code, and its unit in UCUM, where that means what the MIMIC-IV item does. The others keep
the item id, as a hospital's local codes would.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import polars as pl

from icuflow.cleaning.code_maps import CodeRule, load_code_maps
from icuflow.sources.fhir.codes import GCS_ANSWERS, LOINC, MIMIC_SYSTEM_BASE, MIMIC_SYSTEMS, load_resource_codes
from icuflow.sources.standard.codes import find_standard_unit, list_standard_codes
from icuflow.synthetic.clean_records import build_clean_admissions, flag_arterial_rows

_HL7 = "http://terminology.hl7.org/CodeSystem/"
_IDENTIFIER_BASE = "https://icuflow.example/identifier/"
_CATEGORIES = {"icu/chartevents": "vital-signs", "hosp/labevents": "laboratory", "icu/outputevents": "exam"}
_CULTURE_CODES = {"BLOOD CULTURE": "600-7", "URINE": "630-4", "SPUTUM": "6460-0"}
_RATE_UNITS = {"mcg/kg/min": "ug/kg/min", "units/hour": "U/h"}
_MASKED_ANCHOR_AGE, _MASKED_AGE = 91, 300
_CODE_SCHEMA = {"itemid": pl.Int64, "arterial": pl.Boolean, "system": pl.String, "code": pl.String}

_Json = pl.Expr
"""JSON text. A field whose text is null is left out."""


def convert_tables(tables: dict[str, pl.DataFrame], first_stay_index: int) -> dict[str, pl.DataFrame]:
    """Return the lines of each file of the export. See `formats.Converter`."""

    def format_lines(table: str, rows: pl.DataFrame, resource_type: str, fields: Mapping[str, _Json]) -> pl.DataFrame:
        row_id = pl.format(f"{table.partition('/')[2]}-{first_stay_index}-{{}}", pl.int_range(pl.len()))
        header = {"resourceType": _quote(pl.lit(resource_type)), "id": _quote(row_id)}
        return rows.select(line=_format_object(**{**header, **fields}))

    admissions = build_clean_admissions(tables)
    patients = admissions.sort("admittime").unique("subject_id", keep="last").sort("subject_id")
    resources = [
        ("Patient", "hosp/patients", patients, _list_patient_fields()),
        ("Encounter", "hosp/admissions", admissions, _list_admission_fields()),
        ("Encounter", "icu/icustays", tables["icu/icustays"], _list_stay_fields()),
        *(("Observation", name, *_prepare_observations(name, tables[name])) for name in _CATEGORIES),
        ("Observation", "hosp/microbiologyevents", tables["hosp/microbiologyevents"], _list_culture_fields()),
        ("MedicationAdministration", "icu/inputevents", tables["icu/inputevents"], _list_infusion_fields()),
        ("MedicationRequest", "hosp/prescriptions", tables["hosp/prescriptions"], _list_order_fields()),
        ("Procedure", "icu/procedureevents", tables["icu/procedureevents"], _list_procedure_fields()),
    ]
    frames: dict[str, list[pl.DataFrame]] = {}
    for resource_type, table, rows, fields in resources:
        frames.setdefault(resource_type, []).append(format_lines(table, rows, resource_type, fields))
    return {f"{resource_type}.ndjson.gz": pl.concat(parts) for resource_type, parts in frames.items()}


def _quote(text: pl.Expr) -> _Json:
    return pl.concat_str(pl.lit('"'), text.cast(pl.String).str.replace_many(["\\", '"'], ["\\\\", '\\"']), pl.lit('"'))


def _quote_text(text: str) -> _Json:
    return pl.lit(f'"{text}"')


def _format_object(**fields: _Json) -> _Json:
    members = (pl.lit(f'"{name}":') + value for name, value in fields.items())
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"


def _format_list(item: _Json) -> _Json:
    return "[" + item + "]"


def _format_concept(system: str | pl.Expr, code: pl.Expr, **fields: _Json) -> _Json:
    coding = _format_object(
        system=_quote_text(system) if isinstance(system, str) else _quote(system), code=_quote(code)
    )
    return _format_object(coding=_format_list(coding), **fields)


def _format_reference(resource_type: str, column: str) -> _Json:
    return f'{{"reference":"{resource_type}/' + pl.col(column).cast(pl.String) + '"}'


def _format_time(seconds: pl.Expr) -> _Json:
    return '"' + pl.from_epoch(seconds.cast(pl.Int64), "s").dt.to_string("iso:strict").str.head(19) + 'Z"'


def _format_time_or_date(time: pl.Expr) -> _Json:
    """Format `time`, of which MIMIC-IV writes only the date as midnight."""
    is_date = time == time.dt.truncate("1d")
    return pl.when(is_date).then(_quote(time.dt.date())).otherwise(_format_time(time.dt.epoch("s")))


def _format_period(start_column: str, end_column: str) -> _Json:
    return _format_object(start=_format_time(pl.col(start_column)), end=_format_time(pl.col(end_column)))


def _list_event_fields(status: str) -> dict[str, _Json]:
    return {"status": _quote_text(status), "subject": _format_reference("Patient", "subject_id")}


def _list_patient_fields() -> dict[str, _Json]:
    anchor_age = pl.when(pl.col("anchor_age") >= _MASKED_ANCHOR_AGE).then(_MASKED_AGE).otherwise("anchor_age")
    return {
        "id": _quote(pl.col("subject_id")),
        "gender": _quote(pl.col("sex").replace({"F": "female", "M": "male"})),
        "birthDate": _quote(pl.date(pl.col("anchor_year") - anchor_age, 1, 1)),
        "deceasedDateTime": pl.coalesce(_format_time_or_date(pl.col("death_time")), _quote(pl.col("date_of_death"))),
    }


def _list_encounter_fields(id_column: str, class_code: str) -> dict[str, _Json]:
    return _list_event_fields("finished") | {
        "id": _quote(pl.col(id_column)),
        "class": _format_object(system=_quote_text(f"{_HL7}v3-ActCode"), code=_quote_text(class_code)),
    }


def _list_admission_fields() -> dict[str, _Json]:
    code = pl.when("died").then(pl.lit("exp")).when("transferred").then(pl.lit("other-hcf")).otherwise(pl.lit("home"))
    start, end = _format_time(pl.col("admittime").dt.epoch("s")), _format_time_or_date(pl.col("dischtime"))
    return _list_encounter_fields("hadm_id", "IMP") | {
        "period": _format_object(start=start, end=end),
        "hospitalization": _format_object(dischargeDisposition=_format_concept(f"{_HL7}discharge-disposition", code)),
    }


def _list_stay_fields() -> dict[str, _Json]:
    identifier = _format_object(system=_quote_text(f"{_IDENTIFIER_BASE}encounter-icu"), value=_quote(pl.col("stay_id")))
    return _list_encounter_fields("stay_id", "ACUTE") | {
        "identifier": _format_list(identifier),
        "partOf": _format_reference("Encounter", "hadm_id"),
        "period": _format_period("intime", "outtime"),
        "location": _format_list(_format_object(location=_format_object(display=_quote(pl.col("first_careunit"))))),
    }


def _prepare_observations(table: str, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, _Json]]:
    """Return the `rows` of `table` with their codes, and the fields of their Observation resources."""
    name, is_laboratory = table.partition("/")[2], _CATEGORIES[table] == "laboratory"
    code_map = load_code_maps("mimic-iv")[name]
    rows = rows.with_columns(pl.col("itemid").cast(pl.Int64), arterial=flag_arterial_rows() if is_laboratory else False)
    keys = rows.select("itemid", "arterial").unique().rows()
    codes = pl.DataFrame([(*key, *_select_code(name, *key)) for key in keys], _CODE_SCHEMA, orient="row")
    rows = rows.join(codes, on=["itemid", "arterial"], how="left", nulls_equal=True, maintain_order="left")
    rules = {item: code_map.codes[str(item)] for item, _ in keys if code_map.codes.get(str(item))}
    item, stated_unit = pl.col("itemid"), pl.col("valueuom").cast(pl.String).replace("", None)
    rule_unit = item.replace_strict(
        {key: rules[key][0].unit or None for key in rules}, default=None, return_dtype=pl.String
    )
    is_overridden = item.is_in([key for key in rules if rules[key][0].override_unit])
    unit = pl.when(is_overridden).then(rule_unit).otherwise(pl.coalesce(stated_unit, rule_unit))
    units = rows.select(unit).to_series().unique().drop_nulls()
    ucum_codes = {text: standard.ucum for text in units if (standard := find_standard_unit(text))}
    ucum_code = unit.replace_strict(ucum_codes, default=None, return_dtype=pl.String)
    number = pl.col("valuenum" if "valuenum" in rows and name != "outputevents" else "value").cast(pl.String)
    text = pl.col("value").cast(pl.String).replace("___", None)
    text = pl.coalesce(text, "comments") if "comments" in rows else text
    is_verbal_score = pl.col("code") == list_standard_codes()["gcs_verbal"][0].loinc
    is_text = number.is_null() | item.is_in([key for key in rules if any(rule.text for rule in rules[key])])
    answers = dict(enumerate(GCS_ANSWERS["gcs_verbal"], start=1))
    answer = number.cast(pl.Float64).cast(pl.Int64, strict=False).replace_strict(answers, default=None)
    ucum_system = pl.when(ucum_code.is_not_null()).then(_quote_text("http://unitsofmeasure.org"))
    quantity = _format_object(value=number, unit=_quote(unit), system=ucum_system, code=_quote(ucum_code))
    return rows, _list_event_fields("final") | {
        "category": _format_list(_format_concept(f"{_HL7}observation-category", pl.lit(_CATEGORIES[table]))),
        "code": _format_concept(pl.col("system"), pl.col("code")),
        "encounter": _format_reference("Encounter", "hadm_id" if is_laboratory else "stay_id"),
        "effectiveDateTime": _format_time(pl.col("charttime")),
        "issued": _format_time(pl.coalesce("storetime", "charttime")),
        "valueQuantity": pl.when(~is_text).then(quantity),
        "valueString": pl.when(is_text & ~is_verbal_score).then(_quote(text)),
        "valueCodeableConcept": pl.when(is_verbal_score).then(_format_concept(LOINC, answer, text=_quote(text))),
    }


@cache
def _select_code(table: str, item: int, is_arterial: bool | None) -> tuple[str, str]:
    """Return the system and code for `item` of `table`: LOINC if its rules have the same effect."""
    rules = load_code_maps("mimic-iv")[table].get_rules(str(item))
    rules = tuple(rule for rule in rules if rule.arterial in (None, is_arterial))
    if rules and (entries := list_standard_codes().get(rules[0].concept)) and (code := entries[0].loinc):
        standard_rules = load_resource_codes("Observation").get_rules(f"{LOINC}|{code}")
        if _list_effects(rules) == _list_effects(standard_rules):
            return LOINC, code
    return MIMIC_SYSTEM_BASE + MIMIC_SYSTEMS[table][0], str(item)


def _list_effects(rules: Sequence[CodeRule]) -> list[tuple[object, ...]]:
    return [(rule.concept, rule.scale, rule.value, rule.flag, rule.lasts, bool(rule.text)) for rule in rules]


def _list_culture_fields() -> dict[str, _Json]:
    time = pl.coalesce(_format_time(pl.col("charttime")), _quote(pl.col("chartdate").str.head(10)))
    code = pl.col("spec_type_desc").replace_strict(_CULTURE_CODES, default="6463-4")
    return _list_event_fields("final") | {
        "category": _format_list(_format_concept(f"{_HL7}observation-category", pl.lit("laboratory"))),
        "code": _format_concept(LOINC, code),
        "effectiveDateTime": time,
        "issued": _format_time(pl.col("storetime")),
    }


def _list_infusion_fields() -> dict[str, _Json]:
    system = "http://www.whocc.no/atc"
    atc_codes = {
        rules[0].concept: code.partition("|")[2]
        for code, rules in load_code_maps("fhir")["MedicationAdministration"].codes.items()
        if code.startswith(system)
    }
    item_rules = load_code_maps("mimic-iv")["inputevents"].iter_rules()
    codes = {item: atc_codes[rule.concept] for item, rule in item_rules if rule.concept in atc_codes}
    rate = _format_object(value=pl.col("rate").cast(pl.String), code=_quote(pl.col("rateuom").replace(_RATE_UNITS)))
    return _list_event_fields("completed") | {
        "medicationCodeableConcept": _format_concept(system, pl.col("itemid").cast(pl.String).replace_strict(codes)),
        "context": _format_reference("Encounter", "stay_id"),
        "effectivePeriod": _format_period("starttime", "endtime"),
        "dosage": _format_object(rateQuantity=rate),
    }


def _list_order_fields() -> dict[str, _Json]:
    return _list_event_fields("completed") | {
        "intent": _quote_text("order"),
        "medicationCodeableConcept": _format_object(text=_quote(pl.col("drug"))),
        "dosageInstruction": _format_list(_format_object(route=_format_object(text=_quote(pl.col("route"))))),
        "dispenseRequest": _format_object(validityPeriod=_format_period("starttime", "stoptime")),
    }


def _list_procedure_fields() -> dict[str, _Json]:
    return _list_event_fields("completed") | {
        "code": _format_concept(MIMIC_SYSTEM_BASE + MIMIC_SYSTEMS["procedureevents"][0], pl.col("itemid")),
        "encounter": _format_reference("Encounter", "stay_id"),
        "performedPeriod": _format_period("starttime", "endtime"),
    }
