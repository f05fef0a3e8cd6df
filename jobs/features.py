"""spark-submit jobs/features.py STUDY --lake LAKE"""

import sys

from icuflow.cli import main

if __name__ == "__main__":
    main(["features", *sys.argv[1:]])
