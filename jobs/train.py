"""spark-submit jobs/train.py STUDY --lake LAKE"""

import sys

from icuflow.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
