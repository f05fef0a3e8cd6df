"""Run icuflow, and kill it when FUNCTION has returned CALLS times. Arguments: MODULE:FUNCTION CALLS ARGUMENTS..."""

import os
import signal
import sys
from itertools import count
from pkgutil import resolve_name

from icuflow.cli import main


def kill_after_calls(target, call_count):
    module, _, path = target.partition(":")
    owner, _, name = path.rpartition(".")
    original, return_counter = resolve_name(target), count(1)

    def call_and_kill(*arguments, **keywords):
        result = original(*arguments, **keywords)
        if next(return_counter) == call_count:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(resolve_name(f"{module}:{owner}"), name, call_and_kill)


if __name__ == "__main__":
    kill_after_calls(sys.argv[1], int(sys.argv[2]))
    main(sys.argv[3:])
