"""The PhysioNet challenges."""
