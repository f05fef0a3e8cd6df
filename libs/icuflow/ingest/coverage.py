"""The `coverage` table: how many of each site's stays have each concept, and which units are suspect."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.concepts.dictionary import ConceptDictionary
from icuflow.timelines.schema import UNKNOWN_DOSE

COVERAGE_SCHEMA = pa.schema(
    [
        ("concept", pa.string()),
        ("site", pa.string()),
        ("stays", pa.int64()),  # the site's number of stays
        ("stays_with", pa.int64()),
        ("events", pa.int64()),
        ("implausible", pa.int64()),
        ("median", pa.float64()),  # of the stays' means, to two significant digits
        ("suspect", pa.string()),  # why the unit may be wrong, or null
    ]
)
"""A row for every site and every concept that any site has."""

_MIN_SAMPLE_SIZE = 20
"""With fewer stays or values than this, chance alone would mark a unit as suspect."""
_MIN_SCALE_FACTOR = 1.5
"""The nearest units that get confused, haemoglobin's mmol/L and g/dL, differ by 1.6."""
_MIN_IMPLAUSIBLE_FRACTION = 0.25
_KEY = ["concept", "site"]


def compute_value_histogram(timelines: pa.Table) -> pl.DataFrame:
    """Count the stays and events of `timelines` by concept, site and rounded mean value (`level`).

    The result is small, and its sum over partitions does not depend on how the stays are partitioned.
    """
    counts = pc.list_flatten(timelines["counts"]).to_numpy()
    values = pc.list_flatten(timelines["values"]).to_numpy()
    start_indices, is_known = np.cumsum(counts) - counts, values != UNKNOWN_DOSE
    totals = pl.Series(np.add.reduceat(np.where(is_known, values, 0), start_indices))
    series = pl.DataFrame(
        {
            "concept": pc.list_flatten(timelines["concepts"]),
            "site": timelines["site"].take(pc.list_parent_indices(timelines["concepts"])),
            "events": counts.astype(np.int64),
            "level": (totals / pl.Series(np.add.reduceat(is_known, start_indices, dtype=np.int64))).fill_nan(None),
        }
    )
    level_groups = series.group_by(*_KEY, pl.col("level").round_sig_figs(2))
    return level_groups.agg(pl.sum("events"), stays_with=pl.len().cast(pl.Int64))


def sum_value_histograms(histograms: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return the sorted sum of `histograms`. Negative counts subtract a partition's earlier contribution."""
    sums = pl.concat(histograms).group_by(*_KEY, "level").agg(pl.sum("events", "stays_with"))
    return sums.filter(pl.col("stays_with") > 0).sort("level", *_KEY)


def extract_implausible_counts(coverage: pa.Table) -> Counter[tuple[str, str]]:
    """Return the nonzero counts of implausible values in `coverage`, by concept and site."""
    rows = pl.DataFrame(coverage).select(*_KEY, "implausible").iter_rows()
    return +Counter({(concept, site): count for concept, site, count in rows})


def list_present_concepts(coverage: pa.Table, dictionary: ConceptDictionary) -> tuple[str, ...]:
    """Return the concepts of `dictionary`, in its order, for which `coverage` counts any event."""
    concepts = set(pl.DataFrame(coverage).filter(pl.col("events") > 0)["concept"])
    return tuple(name for name in dictionary if name in concepts)


def build_coverage_table(
    histogram: pl.DataFrame,
    implausible: Counter[tuple[str, str]],
    sites: pa.ChunkedArray,
    dictionary: ConceptDictionary,
) -> pa.Table:
    """Return the coverage of the concepts of `dictionary`, in COVERAGE_SCHEMA.

    `histogram` comes from `sum_value_histograms`, `implausible` is by concept and site, and `sites` has each stay's.
    """
    histogram = histogram.filter(pl.col("concept").is_in(list(dictionary)))
    implausible_counts = pl.DataFrame(
        [(*key, count) for key, count in implausible.items()],
        {"concept": pl.String, "site": pl.String, "implausible": pl.Int64},
        orient="row",
    )
    site_statistics = histogram.group_by(_KEY).agg(pl.sum("events", "stays_with"), **_build_quantile_columns())
    grid = pl.concat([histogram.select("concept"), implausible_counts.select("concept")]).unique()
    grid = grid.join(pl.Series("site", sites).value_counts(name="stays"), how="cross")
    for statistics in (site_statistics, implausible_counts):
        grid = grid.join(statistics, on=_KEY, how="left")
    grid = grid.with_columns(pl.col("events", "stays_with", "implausible").fill_null(0))
    grid = grid.join(_compute_reference_quantiles(site_statistics), on=_KEY, how="left")
    measured_concepts = [name for name, concept in dictionary.items() if concept.kind == "measurement" and concept.unit]
    grid = grid.with_columns(suspect=_describe_unit_anomaly(pl.col("concept").is_in(measured_concepts)))
    return grid.sort(_KEY).select(COVERAGE_SCHEMA.names).to_arrow().cast(COVERAGE_SCHEMA)


def _build_quantile_columns() -> dict[str, pl.Expr]:
    fraction = pl.col("stays_with").cum_sum() / pl.sum("stays_with")
    quantiles = {"low": 0.1, "median": 0.5, "high": 0.9}
    return {
        name: pl.col("level").filter(fraction >= probability).drop_nulls().first()
        for name, probability in quantiles.items()
    }


def _compute_reference_quantiles(site_statistics: pl.DataFrame) -> pl.DataFrame:
    """Return the quantiles of each concept's median site, so that one outlying site does not make the rest suspect."""
    large_sites = site_statistics.filter(pl.col("stays_with") >= _MIN_SAMPLE_SIZE).sort("concept", "median", "site")
    # With two median sites, each site uses the farther one, so that a lake's only two sites are compared.
    middle_index = (pl.len() - (2 * pl.int_range(pl.len()) >= pl.len()).cast(pl.UInt32)) // 2
    reference = pl.col("low", "median", "high").gather(middle_index).over("concept").name.prefix("usual_")
    return large_sites.select(*_KEY, reference)


def _describe_unit_anomaly(is_measured: pl.Expr) -> pl.Expr:
    median, reference = pl.col("median"), pl.col("usual_median")
    is_separated = ~median.is_between("usual_low", "usual_high") & ~reference.is_between("low", "high")
    is_scaled = (median > 0) & (reference > 0) & ((median / reference).log().abs() >= np.log(_MIN_SCALE_FACTOR))
    fraction = pl.col("implausible") / (pl.col("implausible") + pl.col("events"))
    return (
        pl.when((pl.col("implausible") >= _MIN_SAMPLE_SIZE) & (fraction >= _MIN_IMPLAUSIBLE_FRACTION))
        .then(pl.format("{}% of its values are implausible", (100 * fraction).round().cast(pl.Int32, strict=False)))
        .when(is_measured & is_separated & is_scaled)
        .then(pl.format("its median is {}, against {} elsewhere", median, reference))
    )
