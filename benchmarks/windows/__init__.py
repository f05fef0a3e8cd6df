"""The hourly and the daily feature job, in icuflow and in the baselines."""
