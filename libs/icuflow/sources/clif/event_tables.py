"""The columns of CLIF's event tables, and their assembly as `EventTable`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from icuflow.cleaning.cells import normalize_numbers
from icuflow.cleaning.ids import read_ids
from icuflow.readers.table import SourceTable
from icuflow.readers.table_reader import TableReader
from icuflow.sources.clif import drugs, events
from icuflow.sources.clif.codes import CodeResolver, load_clif_codes, normalize_categories
from icuflow.sources.clif.options import ClifOptions
from icuflow.sources.interface import EventTable
from icuflow.sources.standard.records import attach_patients

_IRRIGANT = "flush_irrigation_urine"


@dataclass(frozen=True)
class _TableSpec:
    transform: Callable[[pl.DataFrame, CodeResolver, ClifOptions], pl.DataFrame]
    columns: Mapping[str, str]
    """The required columns by alias, apart from hospitalization_id."""
    optional: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_code_columns(self) -> bool:
        return "code" not in self.columns


_RECORDED = {"time": "recorded_dttm"}
_DRUG = {"code": "med_category", "time": "admin_dttm"}
_DRUG_DETAILS = {"name": "med_name", "route": "med_route_category"}
_DRUG_DETAILS |= {"action": "mar_action_category", "action_group": "mar_action_group"}
# fmt: off
EVENT_SPECS = {
    "vitals": _TableSpec(
        events.transform_vitals,
        {"code": "vital_category", "value": "vital_value", "known": "recorded_dttm"},
        {"name": "vital_name", "time": "measured_dttm"},
    ),
    "labs": _TableSpec(
        events.transform_labs,
        {"code": "lab_category", "time": "lab_collect_dttm"},
        {"name": "lab_name", "known": "lab_result_dttm", "value": "lab_value_numeric", "text": "lab_value",
         "unit": "reference_unit", "panel": "lab_order_category", "specimen": "lab_specimen_category",
         "specimen_name": "lab_specimen_name"},
    ),
    "patient_assessments": _TableSpec(
        events.transform_assessments,
        {"code": "assessment_category", "value": "numerical_value", **_RECORDED},
        {"name": "assessment_name", "category_text": "categorical_value", "text": "text_value"},
    ),
    "respiratory_support": _TableSpec(
        events.transform_respiratory_support, {"device_category": "device_category", **_RECORDED}
    ),
    "airway": _TableSpec(
        events.transform_occurrences,
        {"code": "airway_category", "time": "placed_dttm"},
        {"name": "airway_name", "end": "removed_dttm"},
    ),
    "medication_admin_continuous": _TableSpec(
        drugs.transform_infusions,
        {**_DRUG, "value": "med_dose", "unit": "med_dose_unit"},
        {**_DRUG_DETAILS, "order": "med_order_id", "volume_rate": "volume_infusion_rate"},
    ),
    "medication_admin_intermittent": _TableSpec(drugs.transform_doses, _DRUG, _DRUG_DETAILS),
    "microbiology_culture": _TableSpec(
        events.transform_occurrences,
        {"code": "fluid_category", "time": "collect_dttm"},
        {"name": "fluid_name", "stated_patient_id": "patient_id"},
    ),
    "output": _TableSpec(
        events.transform_outputs,
        {"code": "output_category", "value": "output_value", **_RECORDED},
        {"name": "output_name", "group": "output_group", "unit": "output_unit"},
    ),
    "intake_output": _TableSpec(
        events.transform_fluids,
        {"code": "fluid_name", "value": "amount", "time": "intake_dttm", "direction": "in_out_flag"},
    ),
    "renal_replacement_therapy": _TableSpec(events.transform_settings, _RECORDED),
    "crrt_therapy": _TableSpec(events.transform_settings, _RECORDED),
    "intermittent_dialysis": _TableSpec(events.transform_settings, _RECORDED),
    "invasive_hemodynamics": _TableSpec(
        events.transform_readings,
        {"code": "measurement_category", "value": "measurement_value", **_RECORDED},
        {"name": "measurement_name"},
    ),
}
# fmt: on
_FORMER_COLUMNS = {f"measurement_{part}": f"measure_{part}" for part in ("category", "name", "value")}


@dataclass(frozen=True)
class _RowTransform:
    spec: _TableSpec
    resolver: CodeResolver
    options: ClifOptions
    admission_patients: pl.DataFrame
    irrigants: pl.DataFrame | None

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = self.spec.transform(rows.rename({"patient_id": "admission_id"}), self.resolver, self.options)
        # With the decimal mark `,` the reader has already rewritten the numbers.
        if self.options.decimal_mark != ",":
            rows = rows.with_columns(normalize_numbers(rows, "value", self.options.decimal_mark))
        if self.irrigants is not None:
            rows = _append_irrigants(rows, self.irrigants)
        rows = attach_patients(rows, self.admission_patients)
        if "stated_patient_id" not in rows.columns:
            return rows
        rows = rows.with_columns(pl.col("patient_id").fill_null(read_ids(rows, "stated_patient_id")))
        pending_ids = pl.when(pl.col("patient_id").is_null()).then(pl.col("^stay_id$"))
        return rows.with_columns(pending_ids).drop("stated_patient_id")


def build_event_tables(
    reader: TableReader, tables: Mapping[str, SourceTable], options: ClifOptions, admission_patients: pl.DataFrame
) -> list[EventTable]:
    """Return the event tables among `tables`. `admission_patients` is from `StayRecords.get_admission_patients`.

    Raises:
        IcuflowError: If a table lacks a required column.
    """
    event_tables = []
    for name, spec in EVENT_SPECS.items():
        if not (table := tables.get(name)) or (name == "intake_output" and "output" in tables):
            continue
        codes = load_clif_codes()[name]
        # Batches can be aligned only on the alias `patient_id`, and a hospitalization has one patient.
        columns = _match_version({"patient_id": "hospitalization_id", **spec.columns}, table)
        optional = {code: code for code in codes.codes} if spec.has_code_columns else spec.optional
        if name == "labs" and not table.has_column("lab_value"):
            columns["value"] = "lab_value_numeric"
        irrigants = _read_irrigants(reader, tables["input"]) if name == "output" and "input" in tables else None
        resolver = CodeResolver(frozenset(codes.codes), options.list_local_codes(table.name))
        event_tables.append(
            EventTable(
                table.select_columns(columns, _match_version(optional, table)),
                codes,
                _RowTransform(spec, resolver, options, admission_patients, irrigants),
                options,
                is_main=name in ("vitals", "labs"),
                needs_whole_patients=name == "medication_admin_continuous",
                has_code_columns=spec.has_code_columns,
            )
        )
    return event_tables


def lacks_result_times(reader: TableReader, labs: SourceTable) -> bool:
    """Return whether some row of `labs` has no lab_result_dttm."""
    if not labs.has_column("lab_result_dttm"):
        return True
    selection = labs.select_columns({"code": "lab_category"}, {"known": "lab_result_dttm"})
    return not reader.collect_selection(selection, _select_missing_result_time).is_empty()


def _select_missing_result_time(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(events.find_empty_cells(rows["known"])).select("code").head(1)


def _match_version(columns: Mapping[str, str], table: SourceTable) -> dict[str, str]:
    """Return `columns` under their former names where `table` has those."""
    former_names = {name: former for name, former in _FORMER_COLUMNS.items() if table.has_column(former)}
    return {alias: former_names.get(name, name) for alias, name in columns.items()}


def _read_irrigants(reader: TableReader, table: SourceTable) -> pl.DataFrame:
    """Return the bladder irrigant of `table`, which is input. Only rows of one table can be netted."""

    def select_irrigants(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(normalize_categories(rows["code"]) == _IRRIGANT)
        return rows.with_columns(read_ids(rows, "admission_id"), code=pl.lit(_IRRIGANT))

    columns = {"admission_id": "hospitalization_id", "code": "input_category", "value": "input_volume", **_RECORDED}
    return reader.collect_selection(table.select_columns(columns), select_irrigants)


def _append_irrigants(rows: pl.DataFrame, irrigants: pl.DataFrame) -> pl.DataFrame:
    """Append the `irrigants` of the hospitalizations in `rows`. Netting removes those that two batches get."""
    rows = rows.with_columns(read_ids(rows, "admission_id"))
    irrigants = irrigants.filter(pl.col("admission_id").is_in(rows["admission_id"].unique().implode()))
    if irrigants.is_empty():
        return rows
    differing_names = [name for name in ("time", "value") if rows.schema[name] != irrigants.schema[name]]
    frames = [frame.cast(dict.fromkeys(differing_names, pl.String)) for frame in (rows, irrigants)]
    return pl.concat(frames, how="diagonal")
