"""The validated description of a study."""
