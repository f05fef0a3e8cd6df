"""Drift checks and recalibration of a registered model on new samples."""
