"""python -m icuflow"""

from icuflow.cli import main

main()
