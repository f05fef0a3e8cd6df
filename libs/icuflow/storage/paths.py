"""Turns a location into a path: a `pathlib.Path`, or an `ObjectPath` with the same methods for object storage."""

from __future__ import annotations

import errno
import io
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem

from icuflow.errors import IcuflowError, StorageError
from icuflow.storage.clients import OBJECT_SCHEMES, Bucket, configure_bucket, get_filesystem
from icuflow.storage.failures import (
    MISSING_BUCKET,
    build_storage_error,
    find_storage_error,
    reject_credentials,
    translate_storage_errors,
)

_READ_AHEAD_BYTES = 4 << 20
_CONCURRENT_REQUEST_COUNT = 16

type StoragePath = Path | ObjectPath


class ObjectStatus(NamedTuple):
    """The fields of `os.stat_result` that an object has."""

    st_size: int
    st_mtime_ns: int


@dataclass(frozen=True)
class ObjectPath:
    """An object or a prefix in a bucket. It can be sent to tasks.

    A method raises FileNotFoundError where `pathlib.Path` does, and StorageError for any other failed request.
    """

    bucket: Bucket
    key_parts: tuple[str, ...] = ()
    listed: tuple[FileType, ObjectStatus] | None = field(default=None, compare=False, repr=False)
    """What the listing that produced this path reported. It saves `stat`, `is_file` and `is_dir` a request."""

    def __str__(self) -> str:
        return "/".join((str(self.bucket), *self.key_parts))

    def __lt__(self, other: Any) -> bool:
        return self.parts < other.parts

    def __truediv__(self, name: str | PurePosixPath) -> ObjectPath:
        parts = list(self.key_parts)
        for part in str(name).split("/"):
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                parts.append(part)
        return ObjectPath(self.bucket, tuple(parts))

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.bucket.name, *self.key_parts)

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> ObjectPath:
        return self / ".."

    def with_name(self, name: str) -> ObjectPath:
        return self.parent / name

    def relative_to(self, other: Any) -> PurePosixPath:
        return PurePosixPath(*self.parts).relative_to(PurePosixPath(*other.parts))

    def exists(self) -> bool:
        """Return whether the object or any object under the prefix exists now, whatever a listing reported."""
        return self._fetch_status()[0] != FileType.NotFound

    def is_file(self) -> bool:
        return (self.listed or self._fetch_status())[0] == FileType.File

    def is_dir(self) -> bool:
        return (self.listed or self._fetch_status())[0] == FileType.Directory

    def stat(self) -> ObjectStatus:
        file_type, status = self.listed or self._fetch_status()
        if file_type == FileType.NotFound:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return status

    def iterdir(self) -> Iterator[ObjectPath]:
        """Yield the entries of this prefix, which has none if it does not exist."""
        return self._list_entries(is_recursive=False)

    def glob(self, pattern: str) -> Iterator[ObjectPath]:
        head, _, tail = pattern.partition("/")
        if not set(head) & set("*?[") and tail:
            return (self / head).glob(tail)
        matches = (entry for entry in self.iterdir() if fnmatchcase(entry.name, head))
        return (path for entry in matches if entry.is_dir() for path in entry.glob(tail)) if tail else matches

    def rglob(self, pattern: str) -> Iterator[ObjectPath]:
        """Yield the entries at any depth whose name matches `pattern`, from a single listing."""
        return (entry for entry in self._list_entries(is_recursive=True) if fnmatchcase(entry.name, pattern))

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        """Return a seekable stream that reads ahead. To write, use `write_bytes`."""
        with self._connect(self.parent) as (filesystem, key):
            file = filesystem.open_input_file(key)
        return io.BufferedReader(_ObjectReader(file, str(self.parent)), _READ_AHEAD_BYTES)

    def read_bytes(self) -> bytes:
        with self._connect(self.parent) as (filesystem, key), filesystem.open_input_file(key) as file:
            return file.read()

    def write_bytes(self, content: bytes | memoryview | pa.Buffer) -> None:
        """Create or replace the object. Readers see all of `content` or none."""
        with self._connect(self.parent) as (filesystem, key), filesystem.open_output_stream(key, None) as stream:
            stream.write(content)

    def touch(self) -> None:
        """Create an empty object, or empty an existing one."""
        self.write_bytes(b"")

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """Do nothing: a prefix exists as soon as an object has it."""

    def unlink(self, missing_ok: bool = False) -> None:
        with suppress(*[FileNotFoundError] * missing_ok), self._connect(self.parent) as (filesystem, key):
            filesystem.delete_file(key)

    def require_bucket(self) -> None:
        """Raise StorageError if the bucket does not exist, in which case every object appears to be missing."""
        try:
            exists = ObjectPath(self.bucket).exists()
        except StorageError:  # a policy may grant access to a prefix only
            return
        if not exists:
            raise build_storage_error(str(self), MISSING_BUCKET)

    @contextmanager
    def _connect(self, reported_path: ObjectPath | None = None) -> Iterator[tuple[FileSystem, str]]:
        """Yield the client and this path's key. Errors name `reported_path`, since a file's name may be an id."""
        with translate_storage_errors(str(reported_path or self)):
            yield get_filesystem(self.bucket), "/".join(self.parts)

    def _fetch_status(self) -> tuple[FileType, ObjectStatus]:
        with self._connect() as (filesystem, key):
            return _convert_info(filesystem.get_file_info(key))

    def _list_entries(self, is_recursive: bool) -> Iterator[ObjectPath]:
        with self._connect() as (filesystem, key):
            infos = filesystem.get_file_info(FileSelector(key, allow_not_found=True, recursive=is_recursive))
        for info in infos:
            if (key_parts := tuple(info.path.rstrip("/").split("/")[1:])) != self.key_parts:
                yield ObjectPath(self.bucket, key_parts, _convert_info(info))


class _ObjectReader(io.RawIOBase):
    """An open object whose failed reads raise StorageError, which no decompressor mistakes for a corrupt file."""

    def __init__(self, file: pa.NativeFile, reported_uri: str) -> None:
        self._file, self._reported_uri = file, reported_uri

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._file.tell(), self._file.size())[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return self._file.seek(min(position, self._file.size()))

    def readinto(self, buffer: Any) -> int:
        with translate_storage_errors(self._reported_uri):
            return self._file.readinto(buffer)

    def readall(self) -> bytes:
        with translate_storage_errors(self._reported_uri):
            return self._file.read()


def is_object_uri(location: object) -> bool:
    """Return whether `location` is an s3://, gs:// or az:// URI."""
    return str(location).lower().startswith(tuple(f"{scheme}://" for scheme in OBJECT_SCHEMES))


def resolve_path(location: str | os.PathLike[str] | ObjectPath) -> StoragePath:
    """Return `location`, a local path or a file://, s3://, gs:// or az:// URI, as an absolute path.

    It makes no request, and does not resolve symbolic links.

    Raises:
        IcuflowError: If `location` has another scheme, credentials or a query string.
    """
    if isinstance(location, ObjectPath):
        return location
    text = os.fspath(location)
    reject_credentials(text)
    scheme, separator, address = text.partition("://")
    if is_object_uri(text):
        name, _, key = address.partition("/")
        if not name:
            raise IcuflowError(f"{text} names no bucket. Write {scheme}://BUCKET/PATH.")
        return ObjectPath(configure_bucket(scheme.lower(), name)) / key
    if text.startswith("file:/"):
        text = url2pathname(urlparse(text).path)
    elif separator:
        raise IcuflowError(
            f"Cannot open {text}: files are opened at a local or mounted path, or at s3://, gs:// or az://. "
            "Write it in one of these forms, or register the tables and give catalog:CATALOG.SCHEMA."
        )
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100


def get_arrow_location(path: StoragePath) -> tuple[FileSystem, str]:
    """Return the file system and the name under which pyarrow opens `path`. Use it in `translate_path_errors`."""
    if isinstance(path, Path):
        return LocalFileSystem(), str(path)
    with translate_storage_errors(str(path)):
        return get_filesystem(path.bucket), "/".join(path.parts)


@contextmanager
def translate_path_errors(path: StoragePath) -> Iterator[None]:
    """Raise StorageError where a library's request for `path` fails. Other errors, as of decoding, pass through."""
    try:
        yield
    except Exception as error:
        is_request = isinstance(path, ObjectPath) and not isinstance(error, IcuflowError)
        if is_request and (storage_error := find_storage_error(str(path), error)):
            raise storage_error from None
        raise


def map_requests[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], location: StoragePath
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order. If `location` is on object storage, the calls overlap."""
    if isinstance(location, Path):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(_CONCURRENT_REQUEST_COUNT) as pool:
        futures: deque[Future[Result]] = deque()
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) == _CONCURRENT_REQUEST_COUNT:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def get_relative_path(path: StoragePath, directory: StoragePath) -> PurePosixPath:
    """Return `path` relative to `directory`, which it is at or under."""
    return PurePosixPath(*path.parts[len(directory.parts) :])


def sort_paths(paths: Iterable[StoragePath]) -> list[StoragePath]:
    """Return `paths` in the order of their components."""
    return sorted(paths, key=lambda path: path.parts)


def remove_tree(path: StoragePath) -> None:
    """Delete the directory `path` and everything in it, if it exists."""
    with suppress(FileNotFoundError):
        if isinstance(path, Path):
            shutil.rmtree(path)
        else:
            filesystem, key = get_arrow_location(path)
            with translate_storage_errors(str(path)):
                filesystem.delete_dir(key) if path.key_parts else filesystem.delete_dir_contents(key)


def _convert_info(info: FileInfo) -> tuple[FileType, ObjectStatus]:
    return info.type, ObjectStatus(info.size or 0, info.mtime_ns or 0)
