"""Metrics, intervals and explanations."""
