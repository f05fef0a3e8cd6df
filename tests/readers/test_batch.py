from functools import partial
from itertools import pairwise

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from icuflow.readers.batch import Batch, read_whole_runs

KEY_BATCHES = st.lists(st.lists(st.sampled_from([1, 2, None]), max_size=3), max_size=3)


@given(st.lists(KEY_BATCHES, min_size=1, max_size=5))
def test_aligned_splits_hold_every_row_once_and_divide_no_run(split_keys):
    def read_split(batches):
        return (Batch(pl.DataFrame({"key": keys}, {"key": pl.Int64}), str) for keys in batches)

    splits = [partial(read_split, batches) for batches in split_keys]
    actual = [
        [key for batch in read_whole_runs(splits, index, "key") for key in batch.rows["key"]]
        for index in range(len(splits))
    ]
    assert sum(actual, []) == [key for batches in split_keys for keys in batches for key in keys]  # noqa: RUF017
    nonempty = [keys for keys in actual if keys]
    assert all(first[-1] != second[0] for first, second in pairwise(nonempty))
