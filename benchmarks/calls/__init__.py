"""The time of each call for sources, outcomes, own features and model outputs, by lake size and store."""
