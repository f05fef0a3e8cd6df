"""Raw cells to valid values: units, timestamps, code maps, stay rules and linking."""
