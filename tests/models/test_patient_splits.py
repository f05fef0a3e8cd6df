import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icuflow.models.patient_splits import assign_patient_folds, hash_patient_ids, sample_patients

LABELLED_ROWS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 1)), min_size=1, max_size=120)


@given(LABELLED_ROWS, st.integers(2, 6), st.integers(0, 2**32), st.randoms())
def test_a_patient_has_one_fold_regardless_of_row_order(pairs, fold_count, seed, random):
    def assign_folds(pairs):
        ids, labels = zip(*pairs, strict=True)
        folds = assign_patient_folds(hash_patient_ids(map(str, ids)), np.array(labels), fold_count, seed)
        return set(zip(ids, folds.tolist(), strict=True))

    assert len(assign_folds(pairs)) == len({patient for patient, _ in pairs})
    assert assign_folds(random.sample(pairs, len(pairs))) == assign_folds(pairs)


def test_folds_are_stratified_and_depend_on_the_seed():
    patients, labels = np.arange(100), np.arange(100) < 10
    folds = assign_patient_folds(patients, labels, 5, seed=0)
    assert np.bincount(folds[labels]).tolist() == [2] * 5
    assert np.bincount(folds).tolist() == [20] * 5
    assert not np.array_equal(folds, assign_patient_folds(patients, labels, 5, seed=1))


def test_a_sample_is_stratified_and_has_at_least_one_event():
    patients, labels = np.arange(103), np.arange(103) < 3
    is_sampled = sample_patients(patients, labels, 0.1, seed=0)
    assert (is_sampled[labels].sum(), is_sampled[~labels].sum()) == (1, 10)
