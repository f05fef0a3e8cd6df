"""The peak resident memory of a process and of its descendants. It needs Linux's /proc."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

_POLL_SECONDS = 0.5


@contextmanager
def track_peak_memory(pid: int | None = None) -> Iterator[dict[str, float]]:
    """Yield the running peak memory, in GB, by kind of process and in total. `pid`, by default this one, is `main`."""
    peaks: dict[str, float] = {}
    main, finished = pid or os.getpid(), Event()

    def sample_memory() -> None:
        processes = list(_iter_process_memory(main, main))
        for kind, peak in [
            *((kind, peak) for kind, peak, _ in processes),
            ("all", sum(current for *_, current in processes)),
        ]:
            peaks[kind] = max(peaks.get(kind, 0), peak)

    def poll_memory() -> None:
        while not finished.wait(_POLL_SECONDS):
            sample_memory()

    poller = Thread(target=poll_memory)
    poller.start()
    try:
        yield peaks
    finally:
        finished.set()
        poller.join()
        sample_memory()


def _iter_process_memory(pid: int, main: int) -> Iterator[tuple[str, float, float]]:
    """Yield the kind, peak memory and current memory of `pid` and of each of its descendants."""
    with suppress(OSError, KeyError):  # the process has just ended
        process = Path("/proc", str(pid))
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        kind = "main" if pid == main else "JVM" if status["Name"].strip() == "java" else "largest worker"
        peak, current = (int(status[key].split()[0]) * 1024 / 1e9 for key in ("VmHWM", "VmRSS"))
        # Until it executes its program, a JVM's child reports the JVM's memory under a thread's name.
        if kind != "largest worker" or b"python" in (process / "cmdline").read_bytes().partition(b"\0")[0]:
            yield kind, peak, current
        for children in process.glob("task/*/children"):
            with suppress(OSError):
                for child in children.read_text().split():
                    yield from _iter_process_memory(int(child), main)
