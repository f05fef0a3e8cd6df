"""One row for each stay, holding its events and when each was known."""
