"""The eICU Collaborative Research Database 2.0. Its times are offsets in minutes from each stay's admission."""

from dataclasses import replace
from functools import partial

import polars as pl

from icuflow.cleaning.code_maps import load_code_maps
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.timestamps import parse_offsets
from icuflow.cleaning.wide_tables import unpivot_columns
from icuflow.readers.batch import ROW_INDEX
from icuflow.readers.table import Columns
from icuflow.readers.table_reader import TableReader
from icuflow.sources.eicu.stays import STAY_ID_COLUMN, read_eicu_stays
from icuflow.sources.infection import transform_cultures, transform_drug_orders
from icuflow.sources.interface import RowTransform, Source, SourceExtract
from icuflow.sources.table_specs import CodeMaps, EventTableSpec, add_event_tables, require_mapped_columns

ORDER_CANCELLED = "order cancelled"

_MAIN_TABLES = ("nurseCharting", "lab")
_MIN_OXYGEN_PERCENT = 21
_BODY_MEASURES = ["admissionheight", "admissionweight"]
_VENTILATOR_OFFSETS = ["ventstartoffset", "ventendoffset", "priorventendoffset"]


def _read_extract(reader: TableReader, options: SourceOptions) -> SourceExtract:
    extract, code_maps = read_eicu_stays(reader), load_code_maps("eicu")
    if table := reader.find_table("vitalPeriodic"):
        require_mapped_columns(table, code_maps["vitalPeriodic"], [*STAY_ID_COLUMN.values(), "observationoffset"])
    return add_event_tables(extract, reader, _list_table_specs(code_maps), code_maps, options)


def _list_table_specs(code_maps: CodeMaps) -> list[EventTableSpec]:
    def make_wide_spec(name: str) -> EventTableSpec:
        spec = _make_spec(name, "observationoffset", {}, list(code_maps[name].codes), _unpivot_vitals)
        return replace(spec, has_code_columns=True)

    nursing_code = {"label": "nursingchartcelltypevallabel", "code": "nursingchartcelltypevalname"}
    lab_units = {"unit": "labmeasurenamesystem", "interface_unit": "labmeasurenameinterface"}
    flowsheet = {"code": "cellattribute", "value": "cellattributevalue"}
    order = {
        "known": "drugorderoffset",
        "route": "routeadmin",
        "hicl": "drughiclseqno",
        "cancelled": "drugordercancelled",
    }
    return [
        EventTableSpec("patient", STAY_ID_COLUMN, _BODY_MEASURES, _unpivot_body_measures),
        make_wide_spec("vitalPeriodic"),
        make_wide_spec("vitalAperiodic"),
        _make_spec(
            "nurseCharting",
            "nursingchartoffset",
            {"value": "nursingchartvalue"} | nursing_code,
            {"known": "nursingchartentryoffset"},
            _transform_nurse_charting,
        ),
        _make_spec(
            "lab",
            "labresultoffset",
            {"code": "labname", "value": "labresult"},
            {"known": "labresultrevisedoffset", "text": "labresulttext"} | lab_units,
            _transform_labs,
        ),
        _make_spec(
            "respiratoryCharting",
            "respchartoffset",
            {"code": "respchartvaluelabel", "value": "respchartvalue"},
            {"known": "respchartentryoffset"},
        ),
        _make_spec(
            "infusionDrug",
            "infusionoffset",
            {"code": "drugname", "value": "drugrate"},
            {"weight": "patientweight"},
            _extract_rate_units,
        ),
        _make_spec(
            "intakeOutput",
            "intakeoutputoffset",
            {"code": "cellpath", "value": "cellvaluenumeric"},
            {"known": "intakeoutputentryoffset", "dialysistotal": "dialysistotal"},
            _transform_outputs,
        ),
        _make_spec("treatment", "treatmentoffset", {"code": "treatmentstring"}, (), _mark_treatments),
        _make_spec(
            "physicalExam",
            "physicalexamoffset",
            {"code": "physicalexampath"},
            {"value": "physicalexamtext"},
            _fill_exam_values,
        ),
        _make_spec(
            "respiratoryCare",
            "respcarestatusoffset",
            {},
            ["airwaytype", *_VENTILATOR_OFFSETS],
            _transform_respiratory_care,
        ),
        _make_spec("carePlanGeneral", "cplitemoffset", {"code": "cplgroup", "value": "cplitemvalue"}),
        _make_spec("nurseCare", "nursecareoffset", flowsheet, {"known": "nursecareentryoffset"}),
        _make_spec("nurseAssessment", "nurseassessoffset", flowsheet, {"known": "nurseassessentryoffset"}),
        _make_spec("medication", "drugstartoffset", {"code": "drugname"}, order, _transform_medications),
        _make_spec("microLab", "culturetakenoffset", {"code": "culturesite"}, (), transform_cultures),
    ]


def _make_spec(
    name: str, time_column: str, columns: dict[str, str], optional: Columns = (), transform: RowTransform | None = None
) -> EventTableSpec:
    """Return the specification of the table `name`, whose offsets are parsed before `transform` runs."""
    required = STAY_ID_COLUMN | {"time": time_column} | columns
    return EventTableSpec(name, required, optional, partial(_transform_rows, transform), is_main=name in _MAIN_TABLES)


def _transform_rows(transform: RowTransform | None, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(parse_offsets(rows, name, "minutes") for name in ("time", "known") if name in rows.columns)
    return transform(rows) if transform else rows


def _unpivot_vitals(rows: pl.DataFrame) -> pl.DataFrame:
    return unpivot_columns(rows, [name for name in rows.columns if name not in ("stay_id", "time", ROW_INDEX)])


def _unpivot_body_measures(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert height and weight to events at admission. Some `rows` have the two values swapped, which is repaired."""
    height, weight = (pl.col(name).cast(pl.Float64, strict=False) for name in _BODY_MEASURES)
    is_swapped = height.is_between(25, 100) & weight.is_between(130, 220)
    rows = rows.with_columns(
        admissionheight=pl.when(is_swapped).then(weight).otherwise(height),
        admissionweight=pl.when(is_swapped).then(height).otherwise(weight),
    )
    return unpivot_columns(rows, _BODY_MEASURES).with_columns(time=pl.duration(minutes=0))


def _transform_nurse_charting(rows: pl.DataFrame) -> pl.DataFrame:
    # `O2 L/%` contains a flow or a percentage, and only a number below 21 is certain to be a flow.
    may_be_percent = pl.col("value").cast(pl.Float64, strict=False) >= _MIN_OXYGEN_PERCENT
    name = pl.when(may_be_percent, code="O2 L/%").then(pl.lit("O2 flow or percentage")).otherwise("code")
    return rows.with_columns(code=pl.format("{}|{}", pl.col("label").fill_null(""), name)).drop("label")


def _transform_labs(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the `result` key, so that `rows` with the same test and draw time are versions of one result."""
    # CRP is labelled mg/dL regardless of its real unit, so it is read from the laboratory interface's text and unit.
    uses_interface = (pl.col("code") == "CRP") & pl.col("interface_unit").str.to_lowercase().is_in(["mg/l", "mg/dl"])
    return rows.with_columns(
        value=pl.when(uses_interface).then(pl.col("text").cast(pl.String)).otherwise(pl.col("value").cast(pl.String)),
        unit=pl.when(uses_interface).then("interface_unit").otherwise("unit"),
        result=pl.format("{}|{}|{}", "stay_id", "code", pl.col("time").dt.total_minutes()),
    ).drop("interface_unit")


def _extract_rate_units(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `unit` from the parenthesized suffix of the drug name in `code`."""
    name = pl.col("code").str.strip_chars()
    return rows.with_columns(code=name, unit=name.str.extract(r"\(([^()]+)\)$").fill_null("not stated"))


def _transform_outputs(rows: pl.DataFrame) -> pl.DataFrame:
    """Strip the common prefix from `code`, and add a separate row for each nonzero `dialysistotal`."""
    rows = rows.with_columns(pl.col("code").str.strip_prefix("flowsheet|Flowsheet Cell Labels|I&O|"))
    totals = rows.filter(pl.col("dialysistotal").cast(pl.Float64, strict=False) != 0)
    return pl.concat([rows, totals.with_columns(code=pl.lit("dialysistotal"))]).drop("dialysistotal")


def _fill_exam_values(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill an empty `value` from the last component of the path in `code`, which repeats a list item such as a GCS."""
    text = pl.col("value").cast(pl.String).replace("", None)
    return rows.with_columns(value=pl.coalesce(text, pl.col("code").str.extract(r"([^/]+)$")))


def _transform_respiratory_care(rows: pl.DataFrame) -> pl.DataFrame:
    """Expand each of `rows` to up to three events: the airway, a running ventilator, and the end of ventilation.

    All are known at `respcarestatusoffset`, when the row was entered. In the other offsets, 0 means null.
    """
    rows = rows.with_columns((parse_offsets(rows, name, "minutes") for name in _VENTILATOR_OFFSETS), known="time")
    start, end, prior_end = (pl.when(pl.col(name) != pl.duration(minutes=0)).then(name) for name in _VENTILATOR_OFFSETS)
    is_running = (start <= pl.col("time")) & (end > pl.col("time")).fill_null(True)
    airway = pl.col("airwaytype").cast(pl.String).fill_null("")
    last_end = pl.coalesce(end, pl.when(start.is_null()).then(prior_end))
    frames = [
        rows.with_columns(code=pl.lit("airwaytype"), value=airway),
        rows.filter(is_running & (airway != "No Artificial Airway")).with_columns(code=pl.lit("ventstartoffset")),
        rows.filter(last_end <= pl.col("time")).with_columns(code=pl.lit("ventendoffset"), time=last_end),
    ]
    return pl.concat(frames, how="diagonal").drop("airwaytype", *_VENTILATOR_OFFSETS)


def _transform_medications(rows: pl.DataFrame) -> pl.DataFrame:
    """Name each drug of `rows` without a name by its HICL number, and mark cancelled orders to be dropped."""
    number = pl.col("hicl").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    code = pl.coalesce(pl.col("code").cast(pl.String).replace("", None), pl.format("HICL {}", number))
    drop_reason = pl.when(pl.col("cancelled").cast(pl.String) == "Yes").then(pl.lit(ORDER_CANCELLED))
    return transform_drug_orders(rows.with_columns(code=code, drop=drop_reason).drop("hicl", "cancelled"))


def _mark_treatments(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(value=1)


SOURCE = Source(_read_extract, has_shifted_dates=True)
