"""CLIF's administrations of drugs. An infusion's rows are points in time: each sets the rate until the next."""

import polars as pl

from icuflow.cleaning.ids import trim_cells
from icuflow.cleaning.timestamps import parse_times
from icuflow.sources.clif.codes import CodeResolver, normalize_categories
from icuflow.sources.clif.options import ClifOptions

NOT_ADMINISTERED = "drug not given, or not known to be"
REPLACED_ORDER = "stop of an order that another order has replaced"
STOPPED_ORDER = "dose confirmed at the time of its stop"
UNSTATED_UNIT = "an unstated unit"

_INFUSION_ROUTES = ("iv", "intravenous", "intraosseous", "other")
_LOCAL_ROUTES = (
    *("topical", "transdermal", "ocular", "ophthalmic", "otic", "inhaled", "intranasal", "rectal"),
    *("catheter_dwell", "intravesical"),
)
_ROUTE, _ACTION = pl.col("route"), pl.col("action")


def transform_doses(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of medication_admin_intermittent to occurrences."""
    rows = resolver.resolve_codes(rows, pl.when(_ROUTE.is_in(_LOCAL_ROUTES)).then(pl.lit("local_route")))
    rows = rows.with_columns(normalize_categories(rows[name]) for name in ("action", "action_group"))
    is_given = pl.coalesce(_ACTION.is_in(["given", "bolus"]), pl.col("action_group") == "administered", True)
    rows = rows.with_columns(value=1, drop=pl.when(~is_given).then(pl.lit(NOT_ADMINISTERED)))
    return rows.drop("action", "action_group")


def transform_infusions(rows: pl.DataFrame, resolver: CodeResolver, options: ClifOptions) -> pl.DataFrame:
    """Convert a batch of medication_admin_continuous to rates. A stop is 0, whatever dose its row repeats."""
    rows = resolver.resolve_codes(rows, pl.when(~_ROUTE.is_in(_INFUSION_ROUTES)).then(_ROUTE))
    rows = rows.with_columns(normalize_categories(rows[name]) for name in ("action", "action_group"))
    is_stop = pl.coalesce(_ACTION == "stop", pl.col("action_group") == "not_administered", False)
    rows = rows.with_columns(is_stop=is_stop, instant=parse_times(rows, "time", options).to_instants())
    volume_rate = pl.col("volume_rate").cast(pl.Float64, strict=False).fill_nan(None)
    is_running = _ACTION.is_in(["start", "dose_change"]) | (volume_rate > 0)
    rows, dose = _mark_ineffective_rows(rows), pl.col("value").cast(pl.String)
    has_no_dose = trim_cells(rows["value"]).is_null()
    rows = rows.with_columns(
        value=pl.when("is_stop")
        .then(pl.lit("0"))
        .when(is_running & has_no_dose)
        .then(pl.lit("running"))
        .otherwise(dose),
        # Each site has its own units, so a dose without one is unknown.
        unit=pl.when(~pl.col("is_stop")).then(
            pl.col("unit").cast(pl.String).replace("", None).fill_null(UNSTATED_UNIT)
        ),
    )
    return rows.drop("action", "action_group", "volume_rate", "order", "is_stop", "instant")


def _mark_ineffective_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `drop` for the rows that do not set the drug's rate, since the cleaner does not tell orders apart."""
    is_stop, order, drug = pl.col("is_stop"), pl.col("order"), pl.col("drug")
    rows = rows.sort("admission_id", "code", "instant", "is_stop", "order")
    rows = rows.with_columns(drug=pl.struct("admission_id", "code").rle_id())
    last_order = pl.when(~is_stop).then(order).forward_fill().over(drug)
    is_replaced = is_stop & (last_order != order) & ~pl.struct(drug, order).is_first_distinct()
    is_stopped = _ACTION.is_in(["going", "verify"]) & is_stop.any().over(drug, order, "instant")
    reasons = {NOT_ADMINISTERED: _ACTION == "other", REPLACED_ORDER: is_replaced, STOPPED_ORDER: is_stopped}
    reason = pl.coalesce(pl.when(condition).then(pl.lit(text)) for text, condition in reasons.items())
    return rows.with_columns(drop=reason).drop("drug")
