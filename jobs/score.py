"""spark-submit jobs/score.py MODEL_URI --lake LAKE"""

import sys

from icuflow.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
