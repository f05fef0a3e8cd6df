"""Readers of source tables in every supported format, by column name and in batches of bounded size."""
