"""spark-submit jobs/ingest.py SOURCE PATH --lake LAKE"""

import sys

from icuflow.cli import main

if __name__ == "__main__":
    main(["ingest", *sys.argv[1:]])
