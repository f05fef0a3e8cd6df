"""The `coverage` table: how often each concept is measured at each site."""

import polars as pl

from icuflow.evaluation.groups import group_indices_by_name
from icuflow.evaluation.inputs import IntArray
from icuflow.evaluation.masking import round_share
from icuflow.evaluation.results import Results
from icuflow.study.evaluation import Evaluation

ALL_SITES = "(all sites)"


def compute_coverage(
    measured_counts: pl.DataFrame,
    sample_counts: pl.Series,
    sites: pl.Series,
    patients: IntArray,
    period: str,
    settings: Evaluation,
) -> Results:
    """Return the `coverage` table: the share of samples with a measurement of each concept in `period`.

    `measured_counts`, `sample_counts`, `sites` and `patients` have a row for each stay, and `measured_counts` has a
    column for each concept. A site with fewer than `settings.mask_below` patients is omitted. If no site remains, all
    sites are pooled.
    """
    site_indices = {
        site: indices
        for site, indices in group_indices_by_name(sites).items()
        if len(set(patients[indices])) >= max(settings.mask_below, 2)
    } or group_indices_by_name(pl.repeat(ALL_SITES, sites.len(), eager=True))
    rows = []
    for site, indices in site_indices.items():
        sample_count = int(sample_counts.gather(indices).sum())
        for counts in measured_counts:
            share = round_share(counts.gather(indices).sum() / sample_count, sample_count, settings.mask_below)
            rows.append({"site": site, "concept": counts.name, "share": share})
    return Results.from_rows({"period": period}, coverage=rows)
