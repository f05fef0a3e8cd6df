"""Inclusion, sample times and labels."""
