"""Outcomes, censoring and labels."""
