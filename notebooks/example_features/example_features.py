"""The feature function of the notebook `5_own_features_and_models`."""

import numpy as np

import icuflow


@icuflow.feature_function(concepts=["map"], window="12h")
def compute_largest_map_drop(history):
    """Return the largest decrease between consecutive readings of MAP, or None without two readings."""
    values = history["map"].values
    return float(-np.diff(values).min()) if len(values) > 1 else None
