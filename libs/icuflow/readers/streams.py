"""Opens a file or a ZIP member as a stream of decompressed bytes, optionally transcoded to UTF-8."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

import pyarrow as pa
from isal import igzip, igzip_lib

from icuflow.errors import IcuflowError
from icuflow.storage.paths import StoragePath

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}
_ISAL_ERROR = cast(type[Exception], igzip_lib.IsalError)  # Its type stub declares an instance.
DECOMPRESSION_ERRORS = (EOFError, OSError, _ISAL_ERROR, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
TRUNCATION_REMEDY = "If the file is truncated, download or export it again."

_TYPICAL_COMPRESSION_RATIO = 7


@dataclass(frozen=True)
class InputFile:
    """A file, or a member of the ZIP archive at `path`."""

    path: StoragePath
    member: zipfile.ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member.filename).name if self.member else self.path.name

    @property
    def compression_suffix(self) -> str:
        """A key of `DECOMPRESSORS`, or an empty string."""
        suffix = Path(self.name).suffix.lower()
        return suffix if suffix in DECOMPRESSORS else ""

    @property
    def estimated_byte_count(self) -> int:
        """The size after decompression."""
        size = self.member.file_size if self.member else self.path.stat().st_size
        return size * (_TYPICAL_COMPRESSION_RATIO if self.compression_suffix else 1)


class _RangeStream(io.RawIOBase):
    """The bytes of a seekable `stream` in `byte_range`."""

    def __init__(self, stream: io.BufferedIOBase, byte_range: range) -> None:
        self._stream, self._remaining_count = stream, len(byte_range)
        stream.seek(byte_range.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        byte_count = self._stream.readinto(memoryview(buffer)[: self._remaining_count])
        self._remaining_count -= byte_count
        return byte_count


@contextmanager
def open_stream(
    file: InputFile, encoding: str | None = None, byte_range: range | None = None
) -> Iterator[io.BufferedIOBase]:
    """Yield the decompressed bytes of `file`, transcoded from `encoding` to UTF-8 if one is given.

    `byte_range` selects a part of an uncompressed file.
    Raises IcuflowError, naming the file, if it cannot be read, decompressed or decoded.
    """
    with _translate_read_errors(file), ExitStack() as stack:
        stream: Any = stack.enter_context(file.path.open("rb"))
        if byte_range is not None:
            stream = io.BufferedReader(_RangeStream(stream, byte_range))
        if file.member:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            try:
                stream = stack.enter_context(archive.open(file.member))
            except RuntimeError:  # This includes the NotImplementedError that zipfile raises for Deflate64.
                raise IcuflowError(f"{file} is encrypted or uses an unsupported ZIP method. Unzip it.") from None
        if file.compression_suffix:
            stream = stack.enter_context(DECOMPRESSORS[file.compression_suffix](stream))
        if encoding:
            stream = io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"))
        try:
            yield stream
        except UnicodeError:
            raise build_encoding_error(file, encoding) from None


def list_members(path: StoragePath) -> list[InputFile]:
    """Return the files in the ZIP archive at `path`. Raises IcuflowError if the archive is damaged."""
    with _translate_read_errors(InputFile(path)), path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
        return [InputFile(path, member) for member in archive.infolist() if not member.is_dir()]


def build_encoding_error(file: InputFile, encoding: str | None) -> IcuflowError:
    """Return the error for bytes of `file` that are invalid in `encoding`, which defaults to UTF-8."""
    return IcuflowError(
        f"{file} is not {encoding or 'UTF-8'} text. Set encoding (--encoding) to the file's encoding, such as "
        "windows-1252 or utf-16, or save it as CSV in UTF-8."
    )


@contextmanager
def _translate_read_errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except DECOMPRESSION_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            raise IcuflowError(f"Cannot read {file}: {error.strerror}.") from None
        format_name = file.compression_suffix.removeprefix(".").replace("gz", "gzip") or "ZIP"
        raise IcuflowError(f"{file} ends early or is not a valid {format_name} file. {TRUNCATION_REMEDY}") from None
