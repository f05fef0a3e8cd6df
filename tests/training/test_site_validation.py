import numpy as np
import polars as pl
import pytest

from icuflow.training.jobs import Fold
from icuflow.training.site_validation import find_held_out_sites

SITES = pl.Series(list("AABBCC"))


@pytest.mark.parametrize(
    ("test_masks", "expected"),
    [
        (["110000", "001100", "000011"], "ABC"),
        (["111100", "000011"], "ABC"),
        (["101010", "010101"], ""),
        (["000111"], "C"),
    ],
    ids=["leave one site out", "groups of sites", "k-fold", "holdout"],
)
def test_a_site_is_held_out_if_none_of_its_stays_trains_the_model_that_it_tests(test_masks, expected):
    masks = np.array([list(mask) for mask in test_masks]) == "1"
    folds = [*(Fold("name", ~mask, mask) for mask in masks), Fold(None, np.ones(6, bool), np.zeros(6, bool))]
    assert find_held_out_sites(SITES, folds, np.flatnonzero(masks.any(axis=0))) == set(expected)
