"""Parses the resources that are not events into the records that a lake stores and merges over increments.

The kinds are `patient`, `encounter`, `location`, `organization`, `medication`, `specimen`, `withdrawal` (keyed by
`Type/id`), and `alias`, which gives the `target` id for another `key` by which references name a resource.
"""

from collections.abc import Callable, Mapping
from datetime import timedelta

import polars as pl

from icuflow.cleaning.stay_rows import StayRows
from icuflow.cleaning.time_zones import get_zone_flags
from icuflow.cleaning.timestamps import MICROSECOND, parse_instants, parse_times
from icuflow.readers.batch import ROW_INDEX, reject_cells
from icuflow.readers.ndjson import LINE, decode_lines
from icuflow.sources.fhir.elements import (
    CODING,
    CONCEPT,
    IDENTIFIER,
    META,
    NAMED_REFERENCE,
    PARTIAL_DATE,
    PERIOD,
    REFERENCE,
    TEXT,
    apply_aliases,
    format_identifier,
    get_display,
    get_field,
    has_coding,
    parse_references,
)
from icuflow.sources.fhir.options import FhirOptions
from icuflow.sources.mimic.specimens import MIMIC_IV_SPECIMEN_TYPE, flag_arterial_specimens
from icuflow.sources.standard.records import StayRecords, add_missing_columns, merge_records

WITHDRAWN_STATUSES = ("entered-in-error", "cancelled", "not-done")
LOCATION_ENTRIES = pl.List(pl.Struct({"key": TEXT, "display": TEXT, "start": pl.Int64(), "end": pl.Int64()}))
"""The JSON in an encounter's `locations`. Times are in microseconds."""

_ICU_CODES = r"(?i)^(ICU|CCU|PEDICU|PEDNICU|intensivstationaer)$"
"""HL7's location roles, and the contact type of the German base profiles."""
_ICU_DISPLAY = (
    r"(?i)^((patient )?(admission|transfer) to )?(\w+ )?(intensive|critical) care( unit| medicine)?( \(.*\))?$"
)
_ARTERIAL_SPECIMEN = r"(?i)arterial|BLDA"
_DEATH_DISPOSITIONS = r"(?i)^(exp|expired|died|dead|deceased|20|4[012])$"
_TRANSFER_DISPOSITIONS = r"(?i)^(other-hcf|acute hospital|0?2)$"
_KNOWN_DISPOSITION_SYSTEMS = r"(?i)hl7\.org/.*/discharge-disposition|mimic-discharge-disposition|nubc\.org"
_ID_SYSTEMS = {"Patient": r"mimic.*/identifier/patient$", "Encounter": r"encounter-(icu|hosp)$"}
"""The systems of the identifiers that MIMIC's own tables use as ids."""
_HEADER = {"id": TEXT, "meta": META, "identifier": pl.List(IDENTIFIER)}
_Parser = Callable[[pl.DataFrame, FhirOptions], pl.DataFrame]


def parse_records(resource_type: str, rows: pl.DataFrame, options: FhirOptions) -> dict[str, pl.DataFrame]:
    """Return the records of the lines `rows`, by kind. Raises CellError for an invalid one."""
    if resource_type == "Specimen":
        return {"specimen": _parse_specimens(rows)}
    if resource_type not in _PARSERS:
        return {}
    parse, schema = _PARSERS[resource_type]
    fields = decode_lines(rows, _HEADER | schema)
    reject_cells(fields, fields["id"].is_null(), "id", f"this {resource_type} has no id.")
    update_times = fields.select(ROW_INDEX, get_field("meta.lastUpdated"))
    parsed = parse(fields, options).with_columns(
        record_id=fields["id"], updated_time=parse_instants(update_times, "lastUpdated", options)
    )
    return {resource_type.lower(): parsed, "alias": _list_aliases(resource_type, fields)}


def parse_withdrawals(resource_type: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `withdrawal` record of each event in `rows` whose status withdraws it."""
    fields = decode_lines(rows, {"id": TEXT, "status": TEXT, "subject": REFERENCE})
    fields = fields.filter(pl.col("status").is_in(WITHDRAWN_STATUSES)).drop_nulls("id")
    return pl.DataFrame({"record_id": f"{resource_type}/" + fields["id"], "patient_id": _get_subjects(fields)})


def parse_deletions(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `withdrawal` record of each DELETE request in `rows`."""
    keys = decode_lines(rows, {"url": TEXT})["url"].str.extract(r"^(?:[^?]*?/)??([A-Z]\w+/[^/?]+)(?:/_history/.*)?$")
    reject_cells(rows, keys.is_null(), LINE, "the url of a DELETE request must be Type/id.")
    return pl.DataFrame({"record_id": keys, "patient_id": keys.str.extract("^Patient/(.*)")})


def parse_specimen_types(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the specimen types in `rows`, which MIMIC states in an Observation of their own."""
    fields = decode_lines(rows, {"code": CONCEPT, "subject": REFERENCE, "specimen": REFERENCE, "valueString": TEXT})
    is_mimic = get_field("code.coding.0.system").str.contains("mimic")
    fields = fields.filter(is_mimic, has_coding(pl.col("code"), f"^{MIMIC_IV_SPECIMEN_TYPE}$"))
    ids = parse_references(fields["specimen"])
    return pl.DataFrame({"record_id": ids, "patient_id": _get_subjects(fields), "text": fields["valueString"]})


def list_identifier_systems(keys: pl.Series) -> pl.DataFrame:
    """Return the distinct systems of the references by identifier among `keys`."""
    return keys.str.extract(r"^\?identifier=([^|]*)").drop_nulls().unique().to_frame("system")


def get_aliases(stored: StayRecords, resource_type: str) -> pl.DataFrame:
    """Return the `key` and `target` of the aliases in `stored` for `resource_type`."""
    aliases = add_missing_columns(stored.get_rows("alias"), dict.fromkeys(("type", "key", "target"), TEXT))
    return aliases.filter(type=resource_type).select("key", "target")


def get_withdrawn_ids(withdrawals: pl.DataFrame, resource_type: str) -> pl.DataFrame:
    """Return the `id` and `patient_id` of the `withdrawal` records of `resource_type`."""
    key, prefix = pl.col("record_id"), f"{resource_type}/"
    return withdrawals.filter(key.str.starts_with(prefix)).select("patient_id", id=key.str.strip_prefix(prefix))


def store_records(
    previous: StayRows | None, batches: Mapping[str, list[pl.DataFrame]], options: FhirOptions
) -> StayRecords:
    """Merge the records in `batches`, by kind, into those of the lake, with each patient under one id."""
    frames = {kind: pl.concat(parts, how="diagonal_relaxed") for kind, parts in batches.items()}
    stored = merge_records(previous, {}, options)
    if "alias" in frames:
        frames["alias"] = _select_used_aliases(frames, stored)
    aliases = pl.concat([get_aliases(stored, "Patient"), _get_patient_aliases(frames.get("alias"))]).unique("key")
    frames.pop("identifier_system", None)
    if "specimen" in frames:
        specimens = frames["specimen"].drop_nulls("record_id")
        owners = specimens.group_by("record_id").agg(pl.min("patient_id"))
        frames["specimen"] = flag_arterial_specimens(specimens, ["record_id"]).join(owners, on="record_id")
    if "withdrawal" in frames:
        frames["withdrawal"] = frames["withdrawal"].group_by("record_id").agg(pl.min("patient_id"))
    for kind, rows in frames.items():
        if (column := "record_id" if kind == "patient" else "patient_id") in rows:
            frames[kind] = rows.with_columns(apply_aliases(rows[column], aliases))
    return merge_records(previous, {kind: rows for kind, rows in frames.items() if len(rows)}, options)


def _get_patient_aliases(aliases: pl.DataFrame | None) -> pl.DataFrame:
    empty_aliases = pl.DataFrame(schema={"key": TEXT, "target": TEXT})
    return empty_aliases if aliases is None else aliases.filter(type="Patient").select(empty_aliases.columns)


def _select_used_aliases(frames: Mapping[str, pl.DataFrame], stored: StayRecords) -> pl.DataFrame:
    """Keep a personal identifier only if references use its system, so that the lake stores no other one."""
    keys = [get_aliases(stored, name)["key"] for name in _ID_SYSTEMS]
    keys += [frames["encounter"]["parent_id"]] if "encounter" in frames else []
    systems = [
        *map(list_identifier_systems, keys),
        *([frames["identifier_system"]] if "identifier_system" in frames else []),
    ]
    is_used = pl.col("system").is_in(pl.concat(systems)["system"].implode())
    aliases = frames["alias"].filter(pl.col("system").is_null() | is_used | ~pl.col("type").is_in(list(_ID_SYSTEMS)))
    # An identifier that several resources share names none of them.
    aliases = aliases.drop("system").unique().unique(["type", "key"], keep="none")
    return aliases.with_columns(record_id=pl.col("type") + "/" + pl.col("key"))


def _list_aliases(resource_type: str, fields: pl.DataFrame) -> pl.DataFrame:
    owner, target = pl.lit(None, TEXT), pl.col("id")
    if resource_type == "Patient":
        owner = target = pl.coalesce(_find_identifier(_ID_SYSTEMS["Patient"]), "id")
    elif resource_type == "Encounter":
        owner = pl.lit(_get_subjects(fields))
    rows = fields.select("id", "identifier", target=target, patient_id=owner).with_columns(type=pl.lit(resource_type))
    identifiers = rows.explode("identifier").with_columns(
        key=format_identifier(pl.col("identifier")), system=get_field("identifier.system").fill_null("")
    )
    renamed = rows.filter(pl.col("id") != pl.col("target")).drop("identifier").with_columns(key="id")
    return pl.concat([identifiers.drop("identifier"), renamed], how="diagonal").drop("id").drop_nulls("key")


def _find_identifier(system_pattern: str) -> pl.Expr:
    system, value = pl.element().struct.field("system"), pl.element().struct.field("value")
    return pl.col("identifier").list.eval(value.filter(system.str.contains(system_pattern))).list.first()


def _get_subjects(fields: pl.DataFrame) -> pl.Series:
    return parse_references(fields["subject"])


def _parse_time(fields: pl.DataFrame, path: str, name: str, options: FhirOptions) -> list[pl.Series]:
    """Return the column `name` for the field at `path`, and its zone flags. A year or a month alone is null.

    A date becomes its last microsecond on the local clock, which `encounters.py` converts to UTC. FHIR never gives a
    date a zone, so a date does not count as a time without one.
    """
    text = pl.when(~get_field(path).str.contains(PARTIAL_DATE)).then(get_field(path))
    parsed = parse_times(fields.select(ROW_INDEX, text.alias(path)), path, options)
    times = (parsed.values + (timedelta(days=1) - MICROSECOND)).zip_with(parsed.date_only, parsed.to_upper_bounds())
    return [times.alias(name), get_zone_flags(parsed).set(parsed.date_only, None)]


def _parse_patients(fields: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    birth_date, death_text = pl.col("birthDate"), pl.col("deceasedDateTime")
    return fields.select(
        *_parse_time(fields, "deceasedDateTime", "death_time", options),
        sex=pl.col("gender"),
        birth_year=birth_date.str.head(4).cast(pl.Float64, strict=False),
        birth_date=birth_date.str.head(10).str.to_date("%Y-%m-%d", strict=False),
        death_period=pl.when(death_text.str.contains(PARTIAL_DATE)).then(death_text),
        is_deceased=death_text.is_not_null() | pl.col("deceasedBoolean").fill_null(False),
    )


def _parse_encounters(fields: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    disposition = get_field("hospitalization.dischargeDisposition")
    first_coding = disposition.struct.field("coding").list.first()
    has_known_disposition = first_coding.struct.field("system").str.contains(_KNOWN_DISPOSITION_SYSTEMS)
    has_known_disposition &= ~first_coding.struct.field("code").is_in(["oth", "30"])  # other; still a patient
    died = has_coding(disposition, _DEATH_DISPOSITIONS) & pl.coalesce(
        has_known_disposition | ~first_coding.struct.field("code").str.contains(r"^\d+$"), False
    )
    died |= get_display(disposition).str.contains(r"(?i)^(expired|died|dead|deceased)\b").fill_null(False)
    latest_time = pl.coalesce(get_field("period.end"), get_field("period.start"))
    zone = latest_time.str.replace("Z$", "+00:00").str.extract(r":.*([+-]\d\d:\d\d)$")
    sign = 1 - 2 * zone.str.starts_with("-").cast(pl.Int32)
    is_whole_stay = _find_identifier("encounter-icu$").is_not_null()
    return fields.select(
        *_parse_time(fields, "period.start", "admit_time", options),
        *_parse_time(fields, "period.end", "discharge_time", options),
        *_parse_location_entries(fields, options),
        "status",
        patient_id=_get_subjects(fields),
        parent_id=parse_references(fields["partOf"]),
        organization_id=parse_references(fields["serviceProvider"]),
        organization_name=get_field("serviceProvider.display"),
        source_id=_find_identifier(_ID_SYSTEMS["Encounter"]),
        class_code=get_field("class.code"),
        utc_offset_minutes=sign * (60 * zone.str.slice(1, 2).cast(pl.Int32) + zone.str.tail(2).cast(pl.Int32)),
        is_whole_stay=is_whole_stay,
        is_icu=is_whole_stay | _has_icu_type() | has_coding(pl.col("serviceType"), _ICU_CODES),
        died=pl.when(died).then(True).when(has_known_disposition).then(False),
        transferred=has_coding(disposition, _TRANSFER_DISPOSITIONS) & has_known_disposition.fill_null(False),
    )


def _parse_location_entries(fields: pl.DataFrame, options: FhirOptions) -> list[pl.Series]:
    """Return each encounter's `locations`, as JSON since an update replaces the whole list, and their zone flags."""
    entries = fields.select(ROW_INDEX, "location").with_row_index("encounter").explode("location").unnest("location")
    entries = entries.filter(
        pl.col("location").is_not_null(), ~pl.col("status").fill_null("").is_in(["planned", "reserved"])
    )
    (start, start_flags), (end, end_flags) = (
        _parse_time(entries, f"period.{name}", name, options) for name in ("start", "end")
    )
    entry = pl.struct(
        key=parse_references(entries["location"]),
        display=get_field("location.display"),
        start=start.to_physical(),
        end=end.to_physical(),
    )
    entries = entries.select("encounter", start_flags, end_flags, entry=entry.struct.json_encode())
    lists = (
        entries.group_by("encounter")
        .agg(pl.col(flags.name).min().alias(f"location.{flags.name}") for flags in (start_flags, end_flags))
        .join(entries.group_by("encounter").agg(locations="[" + pl.col("entry").str.join(",") + "]"), on="encounter")
    )
    indices = fields.with_row_index("encounter").select("encounter")
    return indices.join(lists, on="encounter", how="left", maintain_order="left").drop("encounter").get_columns()


def _has_icu_type() -> pl.Expr:
    is_icu = has_coding(pl.element(), _ICU_CODES) | get_display(pl.element()).str.contains(_ICU_DISPLAY)
    return pl.col("type").list.eval(is_icu).list.any().fill_null(False)


def _parse_locations(fields: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    return fields.select("name", parent_id=parse_references(fields["partOf"]), is_icu=_has_icu_type())


def _parse_organizations(fields: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    return fields.select("name")


def _parse_medications(fields: pl.DataFrame, options: FhirOptions) -> pl.DataFrame:
    """Return each Medication's `concept` as JSON, with its name, or those of its ingredients, as the text."""
    ingredient_name = get_display(pl.element().struct.field("itemCodeableConcept"))
    ingredient_names = pl.col("ingredient").list.eval(ingredient_name).list.join(" / ").replace("", None)
    name = pl.coalesce(get_display(pl.col("code")), ingredient_names, _find_identifier("medication-(name|mix)$"))
    return fields.select(concept=pl.struct(coding=get_field("code.coding"), text=name).struct.json_encode())


def _parse_specimens(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the arterial specimens only, since a hospital has as many others as it has draws."""
    rows = rows.filter(rows[LINE].str.contains(_ARTERIAL_SPECIMEN))
    fields = decode_lines(rows, {"id": TEXT, "subject": REFERENCE, "type": CONCEPT})
    fields = fields.filter(pl.col("type").struct.json_encode().str.contains(_ARTERIAL_SPECIMEN))
    return fields.select(record_id="id", patient_id=_get_subjects(fields)).with_columns(text=pl.lit("ART"))


_ENCOUNTER_SCHEMA: dict[str, pl.DataType] = {
    "status": TEXT,
    "class": CODING,
    "type": pl.List(CONCEPT),
    "serviceType": CONCEPT,
    "subject": REFERENCE,
    "partOf": REFERENCE,
    "period": PERIOD,
    "location": pl.List(pl.Struct({"location": NAMED_REFERENCE, "status": TEXT, "period": PERIOD})),
    "hospitalization": pl.Struct({"dischargeDisposition": CONCEPT}),
    "serviceProvider": NAMED_REFERENCE,
}
_PARSERS: dict[str, tuple[_Parser, dict[str, pl.DataType]]] = {
    "Patient": (
        _parse_patients,
        {"gender": TEXT, "birthDate": TEXT, "deceasedDateTime": TEXT, "deceasedBoolean": pl.Boolean()},
    ),
    "Encounter": (_parse_encounters, _ENCOUNTER_SCHEMA),
    "Location": (_parse_locations, {"name": TEXT, "type": pl.List(CONCEPT), "partOf": REFERENCE}),
    "Organization": (_parse_organizations, {"name": TEXT}),
    "Medication": (
        _parse_medications,
        {"code": CONCEPT, "ingredient": pl.List(pl.Struct({"itemCodeableConcept": CONCEPT}))},
    ),
}
