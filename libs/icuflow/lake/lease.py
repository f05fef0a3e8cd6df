"""The write lock of a lake on object storage: a lease that expires when its holder stops renewing it.

Each holder has a higher epoch number. It claims `_lock/EPOCH` by creating a Delta table there, since that is the only
conditional put that the libraries offer, and then keeps rewriting `_lock/EPOCH/heartbeat`. No clocks are compared.
"""

import time
from contextlib import suppress
from itertools import count
from threading import Event, Thread
from typing import Self
from uuid import uuid4

import pyarrow as pa

from icuflow.errors import LakeUnavailableError, StorageError
from icuflow.lake.delta_log import LOG_DIRECTORY, CommitConflictError, commit_files
from icuflow.progress import print_warning
from icuflow.storage.paths import ObjectPath, remove_tree

LEASE_SECONDS = 30.0
RENEWAL_SECONDS = 2.0
"""Google Cloud Storage accepts one write of an object each second."""

_LOCK_DIRECTORY = "_lock"
_RELEASED = b"released"


class Lease:
    """A held lease on the lake at `root`. Call `acquire` to get one, and `close` to stop renewing it."""

    def __init__(self, root: ObjectPath, epoch: int, follows_expiry: bool) -> None:
        self.follows_expiry = follows_expiry
        """Whether the previous holder never released the lease, and so may only be paused."""
        self._root, self._epoch, self._stop_event = root, epoch, Event()
        self._thread = Thread(target=self._renew_until_stopped, name="icuflow-lease", daemon=True)
        self._thread.start()

    @classmethod
    def acquire(cls, root: ObjectPath) -> Self:
        """Take the lease, after up to `LEASE_SECONDS` if its holder was killed.

        Raises LakeUnavailableError if a running job holds it, or takes it first.
        """
        old_epochs = _list_epochs(root)
        if not old_epochs:
            root.require_bucket()  # some servers would create it
        epoch = max(old_epochs, default=0) + 1
        follows_expiry = bool(old_epochs) and _wait_for_expiry(root, epoch - 1)
        directory, token = root / _LOCK_DIRECTORY / str(epoch), f"holder_{uuid4().hex}"
        with suppress(CommitConflictError):  # the token decides: a retried request may conflict with itself
            commit_files(directory, None, pa.schema([(token, pa.int32())]), [], [])
        with suppress(FileNotFoundError):  # a later holder has deleted the epoch
            claim = (directory / LOG_DIRECTORY / f"{0:020}.json").read_bytes()
            if token.encode() in claim and max(_list_epochs(root), default=0) == epoch:
                for old_epoch in old_epochs:
                    remove_tree(directory.with_name(str(old_epoch)))
                return cls(root, epoch, follows_expiry)
        raise build_busy_error(root)

    def verify(self) -> None:
        """Raise LakeUnavailableError if another job has taken the lease since it was acquired."""
        if max(_list_epochs(self._root), default=0) != self._epoch:
            raise LakeUnavailableError(
                f"Another job took over {self._root}, because this one did not renew its lock for "
                f"{LEASE_SECONDS:.0f} seconds. Run it again."
            )

    def close(self, release: bool) -> None:
        """Stop renewing the lease. Without `release`, the next writer waits for it to expire."""
        self._stop_event.set()
        self._thread.join()
        if release:
            with suppress(StorageError):
                _get_heartbeat_path(self._root, self._epoch).write_bytes(_RELEASED)

    def _renew_until_stopped(self) -> None:
        for renewal_index in count():
            if self._stop_event.wait(RENEWAL_SECONDS):
                return
            with suppress(StorageError, OSError):
                _get_heartbeat_path(self._root, self._epoch).write_bytes(str(renewal_index).encode())


def build_busy_error(root: object) -> LakeUnavailableError:
    """Return the error for a lake at `root` whose write lock another job holds."""
    return LakeUnavailableError(f"Another job is writing to {root}. Run again when it ends.")


def _wait_for_expiry(root: ObjectPath, epoch: int) -> bool:
    """Return False if the lease of `epoch` is released, and True once it expires. Raise if its holder is running."""
    if (heartbeat := _read_heartbeat(root, epoch)) == _RELEASED:
        return False
    start_time, has_warned = time.monotonic(), False
    while (elapsed_seconds := time.monotonic() - start_time) < LEASE_SECONDS:
        if elapsed_seconds > 3 * RENEWAL_SECONDS and not has_warned:
            print_warning(
                f"the last writer of {root} has stopped. Its lock expires within {LEASE_SECONDS:.0f} seconds."
            )
            has_warned = True
        time.sleep(RENEWAL_SECONDS / 4)
        if _read_heartbeat(root, epoch) != heartbeat:
            raise build_busy_error(root)
    return True


def _read_heartbeat(root: ObjectPath, epoch: int) -> bytes | None:
    try:
        return _get_heartbeat_path(root, epoch).read_bytes()
    except FileNotFoundError:
        return None


def _get_heartbeat_path(root: ObjectPath, epoch: int) -> ObjectPath:
    return root / _LOCK_DIRECTORY / str(epoch) / "heartbeat"


def _list_epochs(root: ObjectPath) -> set[int]:
    directory = root / _LOCK_DIRECTORY
    names = (path.relative_to(directory).parts[0] for path in directory.rglob("*") if path.is_file())
    return {int(name) for name in names if name.isdigit()}
