"""The hourly job, on the vital signs of MIMIC-IV's chartevents."""

from benchmarks.windows.jobs import Job

ITEMS = {
    "heart_rate": [220045],
    "sbp": [220050, 225309, 220179, 224167, 227243],
    "dbp": [220051, 225310, 220180, 224643, 227242],
    "map": [220052, 225312, 220181],
    "resp_rate": [220210, 224690],
    "spo2": [220277],
    "temperature": [223761, 223762, 226329],
}
JOB = Job("vitals", 1, ("mean",), lags=2, concepts=tuple(ITEMS))
STUDY = JOB.build_study() | {"clock": "charted"}
