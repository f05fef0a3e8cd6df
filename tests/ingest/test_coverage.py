from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from icuflow.concepts.dictionary import load_dictionary
from icuflow.ingest.coverage import build_coverage_table, compute_value_histogram, sum_value_histograms


def compute_coverage(factors, implausible=None, partition_count=1):
    """Return the coverage of 40 stays at each site, each with two glucose values unless the site's factor is None."""
    generator = np.random.default_rng(0)
    rows = [
        {"site": site, "concepts": ["glucose"], "counts": [2], "values": [factor * generator.lognormal(4.9, 0.25)] * 2}
        if factor
        else {"site": site, "concepts": [], "counts": [], "values": []}
        for site, factor in factors.items()
        for _ in range(40)
    ]
    table = pa.Table.from_pylist(rows)
    histograms = (
        compute_value_histogram(table.take(np.arange(start, len(rows), partition_count)))
        for start in range(partition_count)
    )
    histogram = sum_value_histograms(histograms)
    return pl.DataFrame(build_coverage_table(histogram, Counter(implausible), table["site"], load_dictionary()))


def test_a_concept_that_one_site_never_charts_is_shown():
    rows = compute_coverage({"A": 1, "B": None}).select("site", "stays", "stays_with", "events").rows()
    assert rows == [("A", 40, 40, 80), ("B", 40, 0, 0)]


@pytest.mark.parametrize(
    ("factors", "suspects"),
    [
        ({"A": 1, "B": 1.1, "C": 0.9}, []),
        ({"A": 1, "B": 1 / 18, "C": 1}, ["B"]),
        ({"A": 1, "B": 1, "C": 10}, ["C"]),
        ({"A": 1, "B": 1 / 18}, ["A", "B"]),
        ({"A": 1}, []),
    ],
)
def test_a_site_whose_values_are_on_another_scale_is_suspect(factors, suspects):
    assert compute_coverage(factors).drop_nulls("suspect")["site"].to_list() == suspects


def test_a_site_whose_values_are_mostly_rejected_is_suspect():
    suspects = compute_coverage({"A": 1, "B": None}, {("glucose", "A"): 2, ("glucose", "B"): 80}).drop_nulls("suspect")
    assert suspects.select("site", "suspect").rows() == [("B", "100% of its values are implausible")]


def test_coverage_is_independent_of_partitioning():
    assert compute_coverage({"A": 1, "B": 3}, partition_count=7).equals(compute_coverage({"A": 1, "B": 3}))
