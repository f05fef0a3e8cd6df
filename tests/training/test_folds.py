from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icuflow.errors import IcuflowError
from icuflow.models.patient_splits import hash_patient_ids
from icuflow.study.validation import Validation
from icuflow.training.folds import build_folds
from icuflow.training.samples import StayIndex

START = datetime(2020, 1, 1, tzinfo=UTC)
SCHEMES = [
    {},
    {"folds": 3},
    {"scheme": "k_fold"},
    {"scheme": "holdout"},
    {"scheme": "holdout", "by": "site"},
    {"scheme": "holdout", "by": "site", "values": ["ICU 1", "ICU 2"]},
    {"scheme": "holdout", "by": "ventilated", "values": [True]},
    {"scheme": "holdout", "by": "admit_time", "share": 0.25},
    {"scheme": "holdout", "by": "admit_time", "since": "2020-09-01"},
]


def make_stay_index(seed=0, stay_count=400, site_count=6, external_count=0):
    """Build one stay per day. Patients are readmitted, often to another site."""
    generator = np.random.default_rng(seed)
    ids = [f"p{index}" for index in generator.integers(0, stay_count, stay_count - external_count)] + [
        f"x{index}" for index in range(external_count)
    ]
    table = pl.DataFrame(
        {
            "patient_id": ids,
            "site": [f"ICU {index}" for index in generator.permutation(np.arange(stay_count) % site_count)],
            "ventilated": generator.random(stay_count) < 0.3,
            "beds": generator.choice([8.0, 12.0], stay_count),
            "admit_time": [START + timedelta(days=day) for day in range(stay_count)],
        }
    )
    return StayIndex(
        table,
        hash_patient_ids(ids),
        generator.random(stay_count) < 0.2,
        np.arange(stay_count) >= stay_count - external_count,
    )


def build_internal_folds(stay_index, seed=0, **options):
    return build_folds(Validation.parse(options, "test"), stay_index, seed)[:-1]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(SCHEMES), st.integers(0, 1000), st.sampled_from([0, 40]))
def test_train_and_test_patients_are_disjoint_and_no_stay_is_tested_twice(options, seed, external_count):
    stay_index = make_stay_index(seed, external_count=external_count)
    folds = build_folds(Validation.parse(options, "test"), stay_index, seed)
    for fold in folds:
        assert not set(stay_index.patients[fold.train]) & set(stay_index.patients[fold.test])
        assert not (fold.train & stay_index.external).any()
    assert sum(fold.test.astype(int) for fold in folds).max() == 1
    assert (folds[-1].train == ~stay_index.external).all()
    assert (folds[-1].test == stay_index.external).all()


def test_held_out_patients_stay_at_another_site_is_excluded_from_training():
    stays = pl.DataFrame({"patient_id": ["a", "a", "b", "c"], "site": ["MICU", "SICU", "MICU", "SICU"]})
    stay_index = StayIndex(stays, hash_patient_ids(stays["patient_id"]), np.zeros(4, bool), np.zeros(4, bool))
    _, sicu = build_internal_folds(stay_index)
    assert (sicu.held_out, sicu.test.tolist(), sicu.train.tolist()) == ("SICU", [0, 1, 0, 1], [0, 0, 1, 0])


def test_grouped_sites_are_not_split_and_folds_are_balanced():
    stay_index = make_stay_index(stay_count=1860, site_count=186)
    folds = build_internal_folds(stay_index, folds=6)
    assert [fold.test.sum() for fold in folds] == [310] * 6
    assert sum(stay_index.stays["site"].filter(fold.test).n_unique() for fold in folds) == 186


def test_k_fold_tests_every_stay_and_stratifies_by_event():
    stay_index = make_stay_index()
    folds = build_internal_folds(stay_index, scheme="k_fold", folds=4)
    event_counts = [stay_index.count_patients(fold.test & stay_index.had_event) for fold in folds]
    assert sum(fold.test.sum() for fold in folds) == len(stay_index)
    assert max(event_counts) - min(event_counts) <= 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"by": "site", "values": ["ICU 1"]}, pl.col("site") == "ICU 1"),
        ({"by": "ventilated", "values": [True]}, pl.col("ventilated")),
        ({"by": "beds", "values": [12]}, pl.col("beds") == 12),
        ({"by": "admit_time", "since": "2020-02-01"}, pl.col("admit_time") >= START + timedelta(days=31)),
        ({"by": "admit_time", "share": 0.25}, pl.col("admit_time") >= START + timedelta(days=300)),
    ],
)
def test_holdout_selects_the_specified_stays(options, expected):
    stay_index = make_stay_index()
    (fold,) = build_internal_folds(stay_index, scheme="holdout", **options)
    assert fold.test.tolist() == stay_index.stays.select(expected).to_series().to_list()


@pytest.mark.parametrize("by", ["patient", "site"])
def test_random_holdout_matches_its_share_and_depends_on_the_seed(by):
    stay_index = make_stay_index(stay_count=2000, site_count=20)
    first, repeated, reseeded = (
        build_internal_folds(stay_index, seed, scheme="holdout", by=by, share=0.4)[0] for seed in (1, 1, 2)
    )
    assert first.test.mean() == pytest.approx(0.4, abs=0.03)
    assert (first.test == repeated.test).all()
    assert (first.test != reseeded.test).any()


@pytest.mark.parametrize(
    ("site_count", "options", "message"),
    [
        (1, {}, "single site.*k_fold"),
        (3, {"folds": 4}, "3 sites cannot fill 4 folds"),
        (300, {}, "300 sites.*folds: 10"),
        (1, {"scheme": "holdout", "by": "site"}, "takes every stay"),
        (3, {"scheme": "holdout", "by": "site", "values": ["ICU1"]}, "did you mean 'ICU 1'"),
        (3, {"scheme": "holdout", "by": "beds", "values": ["many"]}, "no stay of the cohort has 'many'"),
        (3, {"scheme": "holdout", "by": "admit_time", "since": "2030-01-01"}, "takes no stay"),
    ],
)
def test_invalid_split_is_rejected_with_a_remedy(site_count, options, message):
    with pytest.raises(IcuflowError, match=message):
        build_internal_folds(make_stay_index(site_count=site_count), **options)
