"""Generated records in MIMIC-IV's file format."""
