"""No masked count can be recovered from another table."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.evaluation.characteristics import summarize_characteristics
from icuflow.evaluation.masking import GroupCounts, Mask, round_ratio, round_share
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.evaluation.site_shift import describe_features
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_feature_sample, make_held_out

SETTINGS = Evaluation(resamples=20, subgroups=())


def build_division(counts, table_index=0):
    return [
        GroupCounts(
            ("site", str(index)),
            bytes([table_index, index]),
            event_count + non_event_count,
            event_count,
            non_event_count,
        )
        for index, (event_count, non_event_count) in enumerate(counts)
    ]


COUNTS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 60)), min_size=4, max_size=4)


@given(st.lists(COUNTS, min_size=1, max_size=3))
def test_all_tables_mask_the_same_groups_and_never_a_single_group(tables):
    divisions = [build_division(counts, table_index) for table_index, counts in enumerate(tables)]
    mask = Mask(10).extend(divisions)
    flags = np.array([mask.get_flags(division) for division in divisions])
    assert (flags == flags[0]).all() and 1 not in flags[0].sum(axis=1)
    for counts in np.array(tables):
        assert flags[0, 0][counts.sum(axis=1) < 10].all()
        assert flags[0, 1][((counts > 0) & (counts < 10)).any(axis=1)].all()


def test_two_counts_of_one_are_not_recovered_from_their_sum():
    sizes, _ = Mask(10).get_flags(build_division([(0, 1), (0, 1), (20, 30), (30, 40)]))
    assert sizes.tolist() == [True, True, True, False]


@pytest.mark.parametrize("row_count", [12, 60, 333, 4000])
def test_rounded_share_is_consistent_with_several_counts(row_count):
    _, candidate_counts = np.unique(
        [round_share(count / row_count, row_count, 10) for count in range(row_count + 1)], return_counts=True
    )
    assert candidate_counts.min() >= 3


def test_input_profile_does_not_reveal_the_size_of_a_masked_site():
    def get_sizes(small_count):
        sample = replace(
            make_feature_sample(60), site=pl.Series(["small"] * small_count + ["large"] * (60 - small_count))
        )
        profile = describe_features(sample, SETTINGS, ["large", "small"])["input_profile"]
        return set(profile.filter(concept="age").select("site", "size", "size_with_value").rows())

    assert get_sizes(4) == get_sizes(7) == {(None, 60, 60), ("large", 60, 60)}


def test_exact_ratios_do_not_reveal_the_counts_of_a_complementary_site():
    held_out = make_held_out(400, samples=1)
    site = pl.Series(np.select([held_out.stay < 4, held_out.stay < 104], ["small", "medium"], "large"))
    results = evaluate_held_out(replace(held_out, site=site, fold=site), SETTINGS, Threshold(), seed=0)
    assert results.select("groups", group="medium")["patients"].to_list() == [None, None]
    metrics = results.select("metrics", group="medium").drop_nulls("estimate")
    assert "auroc" in metrics["metric"] and "sensitivity" not in metrics["metric"]
    values = [
        *metrics["estimate"],
        *results.select("comparisons", group="medium")["estimate"],
        *results["fold_summary"]["mean"],
    ]
    assert values == [round_ratio(value) for value in values]
    assert set(results["curves"]["group"]) == {"all", "large"}


def test_large_complementary_group_keeps_rounded_rates_and_its_roc_curve():
    held_out = make_held_out(1500, samples=1)
    results = evaluate_held_out(
        replace(held_out, site=pl.Series(np.where(held_out.stay < 4, "small", "large"))), SETTINGS, Threshold(), 0
    )
    key_columns = {"grouping": "site", "group": "large", "predictor": "xgboost"}
    sensitivity = results.select("metrics", metric="sensitivity", **key_columns)["estimate"].item()
    assert sensitivity == round_ratio(sensitivity)
    assert set(results.select("curves", **key_columns)["curve"]) == {"roc"}


def test_characteristics_reveal_no_masked_count_through_a_mean_percentage_or_p_value():
    stay = np.arange(60)
    variables = pl.DataFrame({"flag": (stay < 4) * 1.0, "ward": np.where(stay < 30, "a", "b")})
    table = summarize_characteristics(variables, stay >= 55, stay, SETTINGS)["characteristics"]
    assert set(table.filter(variable="flag")["all"]) == {*table["with_event"], *table["without_event"]} == {"masked"}
    assert table["p_value"].count() == 0


def test_fold_of_several_sites_does_not_reveal_the_size_of_one_site():
    held_out = make_held_out(600, samples=1)
    site = np.select([held_out.stay < 4, held_out.stay < 100, held_out.stay < 400], ["a", "b", "c"], "d")
    held_out = replace(held_out, site=pl.Series(site), fold=pl.Series(np.isin(site, ["a", "c"])))
    sizes = evaluate_held_out(held_out, SETTINGS, Threshold(), seed=0).select("groups", grouping="site")
    assert sizes["patients"].null_count() == 4
