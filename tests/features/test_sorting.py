import numpy as np
import pytest

from icuflow.features.sorting import create_sort_buffers, sort_prefix


@pytest.mark.parametrize("outlier", [25, 1e30, np.inf])
def test_a_prefix_of_any_size_is_sorted_and_the_suffix_is_unchanged(outlier):
    rng = np.random.default_rng(0)
    for size in [*range(70), 500] * 3:
        values = rng.integers(0, 50, size + 2).astype(float)
        values[0] = outlier
        expected = [*sorted(values[:size]), *values[size:]]
        with np.errstate(invalid="ignore"):
            sort_prefix(values, size, create_sort_buffers(size))
        assert values.tolist() == expected
