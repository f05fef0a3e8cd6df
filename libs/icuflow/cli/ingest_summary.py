"""The closing summary of an ingest, from the lake's `quality` and `coverage` tables."""

import polars as pl

from icuflow.cli.output import print_line, print_table
from icuflow.ingest.quality import TIMELINES_TABLE
from icuflow.lake.lake import Lake

_MAX_CODE_COUNT = 8
_MAX_CONCEPT_COUNT = 12
_MAX_SITE_COUNT = 8


def print_ingest_summary(lake: Lake) -> None:
    """Print the row counts, unmapped codes, coverage and totals of `lake`."""
    quality = pl.DataFrame(lake.read("quality"))
    _print_row_counts(quality)
    changes = quality.filter(pl.col("outcome").is_in(["dropped", "repaired", "rescaled"]))
    _print_frame("Dropped and repaired", ["Table", "What", "Why", "Rows"], changes.drop("label", strict=False))
    unmapped_rows = quality.filter(outcome="unmapped").top_k(_MAX_CODE_COUNT, by="count").sort("count", descending=True)
    if "label" in quality.columns:
        unmapped_rows = unmapped_rows.with_columns(pl.concat_str("detail", "label", separator="  ", ignore_nulls=True))
    _print_frame("Commonest unmapped codes", ["Table", "Code", "Rows"], unmapped_rows["table", "detail", "count"])
    _print_coverage(pl.DataFrame(lake.read("coverage")))
    stays = pl.DataFrame(lake.read("stays", ["patient_id", "site", "died"]))
    event_count = quality.filter(table=TIMELINES_TABLE, outcome="kept")["count"].item()
    unknown_text = f", {stays['died'].null_count():,} with no known outcome" if stays["died"].has_nulls() else ""
    generated_text = " These records are generated." if lake.manifest.source.generated else ""
    print_line(
        f"\n{lake.location} holds {len(stays):,} stays of {stays['patient_id'].n_unique():,} patients at "
        f"{stays['site'].n_unique():,} sites: {stays['died'].sum():,} ending in hospital death{unknown_text}; "
        f"{event_count:,} events of {len(lake.manifest.present):,} concepts.{generated_text}"
        "\nIts tables `quality` and `coverage` hold this summary in full."
    )


def _print_frame(title: str, header: list[str], rows: pl.DataFrame) -> None:
    if len(rows):
        print_table(title, header, rows.iter_rows())


def _print_row_counts(quality: pl.DataFrame) -> None:
    outcomes = ["read", "added", "kept", "dropped"]
    sums = (pl.col("count").filter(pl.col("outcome") == outcome).sum().alias(outcome) for outcome in outcomes)
    row_counts = quality.filter(pl.col("outcome").is_in(outcomes)).group_by("table", maintain_order=True).agg(sums)
    title = "Rows (added: a row that gives two concepts, or belongs to two stays)"
    _print_frame(title, ["Table", *map(str.capitalize, outcomes)], row_counts)


def _print_coverage(coverage: pl.DataFrame) -> None:
    """Print the concepts whose coverage differs most between the largest sites, since models learn such gaps."""
    sites = coverage.select("site", "stays").unique().sort("stays", "site", descending=[True, False])["site"]
    sites = sites.head(_MAX_SITE_COUNT)
    fraction = pl.col("stays_with") / pl.col("stays")
    coverage = coverage.filter(pl.col("site").is_in(sites.implode()))
    coverage_gaps = coverage.group_by("concept").agg(gap=fraction.max() - fraction.min(), min_fraction=fraction.min())
    concepts = coverage_gaps.sort("gap", "min_fraction", "concept", descending=[True, True, False])["concept"]
    fractions = {row[:2]: row[2] for row in coverage.select("concept", "site", fraction).iter_rows()}
    rows = [(name, *(f"{fractions[name, site]:.0%}" for site in sites)) for name in concepts[:_MAX_CONCEPT_COUNT]]
    if rows:
        header = ["Concept", *map(_format_site, sites)]
        print_table("Share of stays with a concept, where sites differ most", header, rows)


def _format_site(site: str) -> str:
    """Return the abbreviation in parentheses that ends `site`, as in `Medical Intensive Care Unit (MICU)`, if any."""
    return site.removesuffix(")").rpartition("(")[2] if site.endswith(")") else site
