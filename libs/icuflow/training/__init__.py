"""Training of a study: samples, folds, tuning, scheduling, checkpoints and held-out evaluation."""
