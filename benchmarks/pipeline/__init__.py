"""From raw files to hourly windows, with each implementation timed end to end."""
