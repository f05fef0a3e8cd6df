"""The top function of each stage, which the API, the command line and the jobs all call."""
