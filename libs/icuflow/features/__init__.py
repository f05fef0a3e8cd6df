"""Point-in-time windows over timelines."""
