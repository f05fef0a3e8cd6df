"""Converts the lines of Observation, Procedure and medication resources to the rows of an `EventTable`."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from icuflow.cleaning.time_zones import describe_zone_mismatch
from icuflow.readers.batch import ROW_INDEX, reject_cells
from icuflow.readers.ndjson import decode_lines
from icuflow.sources.fhir.codes import GCS_ANSWERS, LOINC, CodeSelector
from icuflow.sources.fhir.elements import (
    CONCEPT,
    META,
    NAMED_REFERENCE,
    PERIOD,
    QUANTITY,
    REFERENCE,
    TEXT,
    get_display,
    get_field,
    hash_resource_ids,
    parse_references,
)
from icuflow.sources.fhir.records import WITHDRAWN_STATUSES
from icuflow.sources.fhir.resources import classify_lines

WITHDRAWN = "withdrawn or deleted"
NOT_AN_ORDER = "draft, plan or proposal"
NO_DAY = "time is only a year or a month"

_OXYGEN_SATURATION, _PULSE_OXIMETRY = f"{LOINC}|2708-6", f"{LOINC}|59408-5"
_GCS_SCORES = {code: index + 1 for codes in GCS_ANSWERS.values() for index, code in enumerate(codes)}
_LOCAL_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?$"
_MAX_PARTIAL_DATE_BYTES = len("2024-01")
_MIN_INFUSION_MINUTES = 15
"""A dose without a rate that is given over less time is a bolus."""

_HEADER = {"id": TEXT, "status": TEXT, "subject": REFERENCE}
_EFFECTIVE = {"effectiveDateTime": TEXT, "effectivePeriod": PERIOD}
_VALUE: dict[str, pl.DataType] = {
    "code": CONCEPT,
    "valueQuantity": QUANTITY,
    "valueInteger": pl.Float64(),
    "valueBoolean": pl.Boolean(),
    "valueString": TEXT,
    "valueCodeableConcept": CONCEPT,
}
_MEDICATION = {
    "medicationCodeableConcept": CONCEPT,
    "medicationReference": NAMED_REFERENCE,
    "contained": pl.List(pl.Struct({"id": TEXT, "code": CONCEPT})),
}
_RATIO = pl.Struct({"numerator": QUANTITY, "denominator": QUANTITY})
_TIMING = pl.Struct({"repeat": pl.Struct({"boundsPeriod": PERIOD})})
SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "Observation": {
        **_HEADER,
        **_EFFECTIVE,
        **_VALUE,
        "meta": META,
        "category": pl.List(pl.Struct({"coding": pl.List(pl.Struct({"code": TEXT}))})),
        "effectiveInstant": TEXT,
        "issued": TEXT,
        "component": pl.List(pl.Struct(_VALUE)),
    },
    "Procedure": {**_HEADER, "code": CONCEPT, "performedDateTime": TEXT, "performedPeriod": PERIOD},
    "MedicationAdministration": {
        **_HEADER,
        **_EFFECTIVE,
        **_MEDICATION,
        "dosage": pl.Struct({"route": CONCEPT, "rateQuantity": QUANTITY, "rateRatio": _RATIO}),
    },
    "MedicationRequest": {
        **_HEADER,
        **_MEDICATION,
        "intent": TEXT,
        "doNotPerform": pl.Boolean(),
        "authoredOn": TEXT,
        "dosageInstruction": pl.List(pl.Struct({"route": CONCEPT, "timing": _TIMING})),
        "dispenseRequest": pl.Struct({"validityPeriod": PERIOD}),
    },
}
"""The fields that are read from each type, apart from the references to an encounter and a specimen."""


@dataclass(frozen=True)
class EventContext:
    """What the events of one resource type need from the other resources."""

    patient_aliases: pl.DataFrame
    whole_stays: pl.DataFrame
    """The `stay_id` for each `encounter` that is one stay. Events are linked to those by id, as in `mimic-iv`."""
    specimens: pl.DataFrame
    """Each `specimen` with `arterial`."""
    medications: pl.DataFrame
    """Each `medication` with its `concept`."""
    withdrawn_results: pl.Series
    requires_zone: bool
    """Whether a time of day must state its zone."""


@dataclass(frozen=True)
class EventDecoder:
    """Converts lines to the rows that `EventTable` describes."""

    resource_type: str
    selector: CodeSelector
    context: EventContext

    def decode_mixed_lines(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Apply `decode_events` to those of `lines` that hold `resource_type`."""
        return self.decode_events(classify_lines(lines).filter(type=self.resource_type))

    def decode_events(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `lines`, which all hold `resource_type`. Raises CellError for an invalid line."""
        context, schema = self.context, dict(SCHEMAS[self.resource_type])
        encounter_field = "context" if self.resource_type == "MedicationAdministration" else "encounter"
        # Orders and laboratory results belong to the patient, and so also to a stay that begins soon after them.
        if len(context.whole_stays) and self.resource_type != "MedicationRequest":
            schema[encounter_field] = REFERENCE
        if len(context.specimens) and self.resource_type == "Observation":
            schema["specimen"] = REFERENCE
        fields = decode_lines(lines, schema)
        columns = [
            parse_references(fields["subject"], context.patient_aliases).alias("patient_id"),
            hash_resource_ids(fields["id"], self.resource_type),
        ]
        for name, key, matches in (
            (encounter_field, "encounter", context.whole_stays),
            ("specimen", "specimen", context.specimens),
        ):
            if name in schema:
                keys = parse_references(fields[name]).to_frame(key)
                columns += keys.join(matches, on=key, how="left", maintain_order="left").drop(key).get_columns()
        rows = _CONVERTERS[self.resource_type](self, fields, fields.select(ROW_INDEX, *columns))
        return self._validate_times(rows)

    def _validate_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `drop`, and clear an `end` or `known` that is only a year or a month."""
        time_names = [name for name in ("time", "known", "end") if name in rows]
        for name in time_names if self.context.requires_zone else ():
            reject_cells(rows, rows[name].str.contains(_LOCAL_CLOCK), name, describe_zone_mismatch(True))
        is_withdrawn = pl.col("result").is_in(self.context.withdrawn_results.implode()) | pl.col("is_withdrawn")
        reason = pl.coalesce(
            pl.when(is_withdrawn).then(pl.lit(WITHDRAWN)),
            pl.when(pl.col("time").str.len_bytes() <= _MAX_PARTIAL_DATE_BYTES).then(pl.lit(NO_DAY)),
            *(["drop"] if "drop" in rows else []),
        )
        times = (pl.when(pl.col(name).str.len_bytes() > _MAX_PARTIAL_DATE_BYTES).then(name) for name in time_names[1:])
        return rows.with_columns(*times, drop=reason).drop("is_withdrawn")


_IS_WITHDRAWN = pl.col("status").is_in(WITHDRAWN_STATUSES).alias("is_withdrawn")


def _convert_observations(decoder: EventDecoder, fields: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each Observation's own value, and for each component."""
    is_laboratory, start, end = (
        pl.col("is_laboratory"),
        get_field("effectivePeriod.start"),
        get_field("effectivePeriod.end"),
    )
    # `lastUpdated` is never before a version became available, so it bounds a correction that has no `issued`.
    update_time = pl.when(pl.col("status").is_in(["amended", "corrected"])).then(get_field("meta.lastUpdated"))
    rows = rows.hstack(
        fields.with_columns(_flag_laboratory_results(fields["category"])).select(
            _IS_WITHDRAWN,
            is_laboratory,
            time=pl.coalesce("effectiveDateTime", "effectiveInstant", start, end, "issued"),
            known=pl.coalesce("issued", update_time),
            end=end,
        )
    )
    if "stay_id" in rows:
        rows = rows.with_columns(stay_id=pl.when(~is_laboratory).then("stay_id"))
    values, has_components = fields.select(*_VALUE), (fields["component"].list.len() > 0).fill_null(False)
    if has_components.any():
        indices = has_components.arg_true()
        components = fields["component"][indices].to_frame().with_columns(index=indices).explode("component")
        # A panel has no value of its own.
        has_value = values.select(pl.any_horizontal(pl.exclude("code").is_not_null())).to_series()
        own_indices = (has_value | ~has_components).arg_true()
        rows = rows[pl.concat([own_indices, components["index"]])]
        values = pl.concat([values[own_indices], components["component"].struct.unnest()], rechunk=True)
    rows = rows.hstack([*decoder.selector.select_codes(values["code"]), *_read_values(values)])
    # FHIR's profile of vital signs gives pulse oximetry the code of arterial saturation.
    is_pulse_oximetry = (pl.col("code") == _OXYGEN_SATURATION) & ~is_laboratory
    if _OXYGEN_SATURATION in decoder.selector.custom_codes.codes:
        return rows
    return rows.with_columns(code=pl.when(is_pulse_oximetry).then(pl.lit(_PULSE_OXIMETRY)).otherwise("code"))


def _flag_laboratory_results(categories: pl.Series) -> pl.Series:
    codes = categories.to_frame().with_row_index("index").explode("category").unnest("category").explode("coding")
    indices = codes.filter(get_field("coding.code").is_in(["laboratory", "LAB"]))["index"]
    return pl.repeat(False, len(categories), eager=True).scatter(indices, True).alias("is_laboratory")


def _read_values(values: pl.DataFrame) -> pl.DataFrame:
    """Return `value`, `unit` and `text`. With a comparator, the value is the limit, as for `<0.01` in other sources."""
    numbers = [get_field("valueQuantity.value"), pl.col("valueInteger"), pl.col("valueBoolean").cast(pl.Float64)]
    texts = [pl.col("valueString")]
    if values["valueCodeableConcept"].count():
        answer = get_field("valueCodeableConcept.coding.0.code")
        numbers.append(answer.replace_strict(_GCS_SCORES, default=None, return_dtype=pl.Float64))
        texts += [get_display(pl.col("valueCodeableConcept")), answer]
    return values.select(value=pl.coalesce(numbers), unit=_get_unit("valueQuantity"), text=pl.coalesce(texts))


def _get_unit(path: str) -> pl.Expr:
    return pl.coalesce(get_field(f"{path}.code"), get_field(f"{path}.unit"))


def _convert_procedures(decoder: EventDecoder, fields: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    columns = fields.select(
        _IS_WITHDRAWN,
        time=pl.coalesce("performedDateTime", get_field("performedPeriod.start")),
        end=get_field("performedPeriod.end"),
        drop=pl.when(status="preparation").then(pl.lit(NOT_AN_ORDER)),
    )
    return rows.hstack([*columns, *decoder.selector.select_codes(fields["code"])]).with_columns(value=1.0)


def _convert_administrations(decoder: EventDecoder, fields: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    start, end = get_field("effectivePeriod.start"), get_field("effectivePeriod.end")
    ratio = get_field("dosage.rateRatio.numerator.value") / get_field("dosage.rateRatio.denominator.value").fill_null(1)
    ratio_unit = _get_unit("dosage.rateRatio.numerator") + "/" + _get_unit("dosage.rateRatio.denominator")
    is_stop = pl.col("status").is_in(["stopped", "on-hold"]) & start.is_null()
    start_clock, end_clock = (
        time.str.head(16).str.replace(" ", "T").str.to_datetime("%Y-%m-%dT%H:%M", strict=False) for time in (start, end)
    )
    is_running = ((end_clock - start_clock).dt.total_minutes() >= _MIN_INFUSION_MINUTES) | (
        (pl.col("status") == "in-progress") & end.is_null()
    )
    columns = fields.select(
        _IS_WITHDRAWN,
        time=pl.coalesce("effectiveDateTime", start),
        end=end,
        value=pl.when(is_stop).then(0.0).otherwise(pl.coalesce(get_field("dosage.rateQuantity.value"), ratio)),
        unit=pl.coalesce(_get_unit("dosage.rateQuantity"), ratio_unit),
        text=pl.when(is_running).then(pl.lit("running")),
    )
    return rows.hstack([*columns, *_select_drug_codes(decoder, fields, "dosage.route")])


def _convert_requests(decoder: EventDecoder, fields: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    is_proposal = pl.col("intent").is_in(["proposal", "plan", "option"]) | (pl.col("status") == "draft")
    start = get_field("dosageInstruction.0.timing.repeat.boundsPeriod.start")
    columns = fields.select(
        _IS_WITHDRAWN,
        time=pl.coalesce(start, get_field("dispenseRequest.validityPeriod.start"), "authoredOn"),
        known="authoredOn",
        drop=pl.when(is_proposal | pl.col("doNotPerform")).then(pl.lit(NOT_AN_ORDER)),
    )
    codes = _select_drug_codes(decoder, fields, "dosageInstruction.0.route")
    return rows.hstack([*columns, *codes]).with_columns(value=1.0)


def _select_drug_codes(decoder: EventDecoder, fields: pl.DataFrame, route_path: str) -> pl.DataFrame:
    """Return the codes of the drugs, which are stated in place, in a contained Medication or in another resource."""
    fields = fields.with_columns(medication=parse_references(fields["medicationReference"])).with_row_index("index")
    contained = fields.select("index", "medication", "contained").explode("contained").unnest("contained")
    contained = contained.filter("#" + pl.col("id") == pl.col("medication")).unique("index").select("index", "code")
    fields = fields.join(contained, on="index", how="left", maintain_order="left")
    fields = fields.join(decoder.context.medications, on="medication", how="left", maintain_order="left")
    by_name = pl.struct(
        coding=pl.lit(None, CONCEPT.to_schema()["coding"]), text=get_field("medicationReference.display")
    )
    concepts, routes = fields.select(
        concept=pl.coalesce("medicationCodeableConcept", "code", "concept", by_name),
        route=pl.coalesce(get_display(get_field(route_path)), get_field(f"{route_path}.coding.0.code")),
    )
    return decoder.selector.select_codes(concepts, routes)


_CONVERTERS: dict[str, Callable[[EventDecoder, pl.DataFrame, pl.DataFrame], pl.DataFrame]] = {
    "Observation": _convert_observations,
    "Procedure": _convert_procedures,
    "MedicationAdministration": _convert_administrations,
    "MedicationRequest": _convert_requests,
}
