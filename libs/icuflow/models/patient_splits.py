"""Patient-level splits. They derive from a seeded hash, so they do not depend on row order."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np


def hash_patient_ids(ids: Iterable[str]) -> np.ndarray:
    """Return an int64 key for each of the `ids`, identical on every machine."""
    return np.frombuffer(
        b"".join(blake2b(patient_id.encode(), digest_size=8).digest() for patient_id in ids), dtype="<i8"
    )


def assign_patient_folds(patients: np.ndarray, labels: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return each row's fold index, below `fold_count`.

    Rows with the same key in `patients` share a fold. Patients are shuffled with `seed`, and stratified by whether any
    of their `labels` is 1.
    """
    inverse, ranks, _ = _shuffle_patients(patients, labels, seed)
    return (ranks % fold_count)[inverse]


def sample_patients(patients: np.ndarray, labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a mask of the rows of a `fraction` of the `patients`, drawn with `seed`.

    The sample is stratified by whether any of a patient's `labels` is 1, and has at least one patient of each stratum.
    """
    inverse, ranks, event_count = _shuffle_patients(patients, labels, seed)
    positive_count, negative_count = (
        max(1, round(fraction * count)) for count in (event_count, len(ranks) - event_count)
    )
    return ((ranks < positive_count) | (ranks >= len(ranks) - negative_count))[inverse]


def _shuffle_patients(patients: np.ndarray, labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return each row's patient index, each patient's rank, and the number of patients with the event.

    The ranks are a seeded permutation in which the patients with the event come first.
    """
    keys, inverse = np.unique(patients, return_inverse=True)
    has_event = np.bincount(inverse, weights=labels == 1) > 0
    ranks = np.empty(len(keys), np.int64)
    ranks[np.lexsort((hash_keys(keys, seed), ~has_event))] = np.arange(len(keys))
    return inverse, ranks, int(has_event.sum())


def hash_keys(keys: np.ndarray, seed: int) -> np.ndarray:
    """Return the uint64 SplitMix64 hash of each of the integer `keys` under `seed`."""
    state = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
