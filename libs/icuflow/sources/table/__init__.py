"""The source `table`, which reads a hospital's custom export."""
