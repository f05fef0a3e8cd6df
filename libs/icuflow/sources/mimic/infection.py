"""The tables of drug orders and cultures, which are linked to stays by patient and time."""

import polars as pl

from icuflow.sources.infection import fill_times_from_dates, transform_cultures, transform_drug_orders
from icuflow.sources.table_specs import EventTableSpec


def list_infection_specs(has_order_times: bool) -> list[EventTableSpec]:
    """Return the specifications of both tables. Without `has_order_times`, an order has only a `startdate`."""
    order = {"patient_id": "subject_id", "code": "drug"}
    order |= {"time": "starttime"} if has_order_times else {"date": "startdate"}
    specimen = {"patient_id": "subject_id", "code": "spec_type_desc", "date": "chartdate"}
    transform_orders = transform_drug_orders if has_order_times else _transform_dated_orders
    return [
        EventTableSpec("prescriptions", order, ["route"], transform_orders),
        EventTableSpec("microbiologyevents", specimen, {"time": "charttime"}, _transform_specimens),
    ]


def _transform_dated_orders(rows: pl.DataFrame) -> pl.DataFrame:
    return transform_drug_orders(fill_times_from_dates(rows))


def _transform_specimens(rows: pl.DataFrame) -> pl.DataFrame:
    return transform_cultures(fill_times_from_dates(rows))
