"""python -m benchmarks.pipeline.with_icuflow RECORDS OUT"""

import sys

import icuflow
from benchmarks.pipeline.job import STUDY

if __name__ == "__main__":
    icuflow.build_features(STUDY, icuflow.ingest("mimic-iv", sys.argv[1], sys.argv[2]))
