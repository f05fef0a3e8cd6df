"""The family `sklearn`: any classifier that follows scikit-learn's interface."""
