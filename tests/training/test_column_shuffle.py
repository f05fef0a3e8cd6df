import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icuflow.execution.executor import BlobGroup
from icuflow.training.column_shuffle import decode_sources, encode_columns, split_columns


@given(seed=st.integers(0, 1000), block_count=st.integers(1, 6), is_shuffled=st.booleans(), has_runs=st.booleans())
def test_columns_are_restored_in_order_whatever_the_blocks(seed, block_count, is_shuffled, has_runs):
    rng = np.random.default_rng(seed)
    stay = np.sort(rng.integers(0, 8, 40))
    columns = {"stay": stay, "hour": np.arange(40) / 4, "values": rng.random((40, 3), np.float32)}
    order = rng.permutation(40) if is_shuffled else np.arange(40)
    keys = stay[order] % block_count if has_runs else rng.integers(0, block_count, 40)
    blocks = split_columns({name: values[order] for name, values in columns.items()}, keys)
    decoded = decode_sources(BlobGroup(0, [encode_columns("source", block) for _, block in blocks]))["source"]
    assert all(np.array_equal(decoded[name], values) for name, values in columns.items())
