"""The ingest pipeline, its quality counts, and increments."""
