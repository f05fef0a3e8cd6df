"""spark-submit jobs/command.py COMMAND ARGUMENTS..., for any command, such as monitor or forget"""

import sys

from icuflow.cli import main

if __name__ == "__main__":
    main(sys.argv[1:])
