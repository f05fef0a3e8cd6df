"""The concept dictionary: names, units and plausible ranges."""
