"""The kernel for rolling baselines."""

import numpy as np

from icuflow.compiled import compile_kernel


@compile_kernel
def compute_previous_minima(keys: np.ndarray, min_keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each i the minimum of `values` whose key is in [`min_keys[i]`, `keys[i]`), or NaN.

    Both key arrays must ascend. The time is linear, since each index enters and leaves a monotonic queue once.
    """
    minima, queue = np.full(len(keys), np.nan), np.empty(len(keys), np.int64)
    head = tail = next_index = 0
    for index in range(len(keys)):
        while keys[next_index] < keys[index]:
            while tail > head and values[queue[tail - 1]] >= values[next_index]:
                tail -= 1
            queue[tail] = next_index
            tail += 1
            next_index += 1
        while head < tail and keys[queue[head]] < min_keys[index]:
            head += 1
        if head < tail:
            minima[index] = values[queue[head]]
    return minima
