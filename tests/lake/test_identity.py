from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from icuflow.lake.identity import link_lakes

UNDATED = pl.lit(datetime(2000, 1, 1, tzinfo=UTC))


def make_stays(seed, stay_count=200):
    """Every seed uses the ids 0, 1, 2, with two stays for each patient."""
    generator, index = np.random.default_rng(seed), np.arange(stay_count)
    patient = index // 2
    minutes = pl.Series(generator.integers(0, 500_000, stay_count))
    return pl.DataFrame(
        {
            "stay_id": index.astype(str),
            "patient_id": patient.astype(str),
            "age": generator.integers(20, 90, stay_count)[patient],
            "sex": generator.choice(["F", "M"], stay_count)[patient],
            "length_of_stay_hours": generator.integers(20, 90, stay_count),
        }
    ).with_columns(admit_time=pl.lit(datetime(2024, 1, 1, tzinfo=UTC)) + pl.duration(minutes=minutes))


def count_keys(*lakes):
    linked = link_lakes(dict(enumerate(lakes)))
    return linked["stay_key"].n_unique(), linked["patient_key"].n_unique()


STAYS = make_stays(0)
ADMIT_TIME = pl.col("admit_time")


@pytest.mark.parametrize(
    "copied_stays",
    [
        STAYS,
        STAYS.with_columns(age=None, sex=None, length_of_stay_hours=None),
        STAYS.with_columns(pl.col("age") + 1),
        STAYS.with_columns(ADMIT_TIME - pl.duration(hours=10)),
        STAYS.with_columns(ADMIT_TIME.dt.truncate("1d")),
    ],
    ids=["equal", "no demographics", "another age rule", "another zone", "dates only"],
)
def test_copy_of_an_export_has_the_same_keys(copied_stays):
    assert count_keys(STAYS, copied_stays) == (200, 100)


def test_unrelated_lakes_with_equal_ids_are_distinct():
    assert count_keys(STAYS, make_stays(1), STAYS.with_columns(ADMIT_TIME + pl.duration(days=1))) == (600, 300)


def test_placeholder_admission_time_links_only_by_age_and_sex():
    first, second = (make_stays(seed).with_columns(admit_time=UNDATED, length_of_stay_hours=None) for seed in (0, 1))
    assert count_keys(first, second) == (400, 200)
    assert count_keys(first, first[50:]) == (200, 100)


def test_shared_stays_among_reused_ids_link_only_their_patients():
    assert count_keys(STAYS, pl.concat([STAYS[:21], make_stays(1)[22:]])) == (378, 189)


def test_patient_with_no_shared_stay_is_linked_if_the_lakes_number_patients_alike():
    assert count_keys(STAYS[::2], STAYS[1::2]) == (200, 100)
    assert count_keys(STAYS[:101], pl.concat([STAYS[90:100], STAYS[101:]])) == (200, 100)
    assert count_keys(STAYS[::2], make_stays(1)[1::2]) == (200, 200)


def test_links_are_transitive():
    first, second = STAYS[:1], STAYS[1:2].with_columns(age=None, sex=None)
    assert count_keys(first, second) == (2, 2)
    assert count_keys(first, second, STAYS[:2]) == (2, 1)
