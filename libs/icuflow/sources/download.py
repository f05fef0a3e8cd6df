"""Downloads the open data sets, and verifies their SHA-256 checksums."""

import hashlib
import re
from collections.abc import Callable, Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.progress import show_progress
from icuflow.settings import Settings, list_builtin_configs, read_yaml

PUBLISHER_URL = "https://physionet.org/files"
MAX_FILE_BYTES = 2**30
_MAX_LISTING_BYTES = 2**20
_BLOCK_BYTES = 2**18
_TIMEOUT_SECONDS = 60
# No path component begins with a dot, so no listed file can be written outside the output directory.
_CHECKSUM_LINE = re.compile(r"([0-9a-f]{64})\s+\*?((?:\w[\w.-]*/)*\w[\w.-]*)", re.ASCII)


class OpenDataset(Settings):
    source: str
    """The name of the source that reads the data set."""
    url_path: str
    """The data set's path, relative to the publisher's URL."""
    licence: str
    credit: str
    files: dict[str, str] | None = None
    """Each file's SHA-256 checksum. By default, the checksums are read from the publisher's SHA256SUMS.txt."""


def find_open_dataset(name: str) -> OpenDataset:
    """Return the built-in description of the data set `name`. Raise IcuflowError if there is none."""
    path = list_builtin_configs("sources")["open-sets"]
    datasets = read_yaml(path)
    if name not in datasets:
        raise IcuflowError(f"Cannot fetch an {format_unknown_name('data set', name, datasets)}")
    return OpenDataset.parse(datasets[name], path.name)


def download_dataset(dataset: OpenDataset, directory: Path, base_url: str = PUBLISHER_URL) -> list[Path]:
    """Download from `base_url` the files of `dataset` that `directory` lacks, and return their paths.

    A file gets its final name only after its checksum is verified.

    Raises:
        IcuflowError: If a download or a write fails, or a new or existing file has the wrong checksum.
    """
    if not base_url.startswith(("https://", "http://")):
        raise IcuflowError(f"--mirror: '{base_url}' is not an HTTP URL; it must begin with https:// or http://.")
    url = f"{base_url.rstrip('/')}/{dataset.url_path}"
    try:
        checksums = dataset.files or _fetch_checksums(f"{url}/SHA256SUMS.txt")
        missing = [name for name, checksum in checksums.items() if not _is_downloaded(directory / name, checksum)]
        for number, name in enumerate(missing, 1):
            with show_progress(f"{name} ({number} of {len(missing)})") as on_progress:
                _download_file(f"{url}/{name}", directory / name, checksums[name], on_progress)
    except OSError as error:
        raise IcuflowError(f"Cannot write to {directory}: {error.strerror}. Choose another --out.") from None
    return [directory / name for name in missing]


def _fetch_checksums(url: str) -> dict[str, str]:
    listing = b"".join(_iter_blocks(url, _MAX_LISTING_BYTES)).decode(errors="replace")
    entries = [_CHECKSUM_LINE.fullmatch(line.strip()) for line in listing.splitlines() if line.strip()]
    if not entries or not all(entries):
        raise IcuflowError(f"{url} is not a list of SHA-256 sums and plain file names. Check the URL.")
    return {entry[2]: entry[1] for entry in entries if entry}


def _is_downloaded(path: Path, checksum: str) -> bool:
    if path.exists() and _compute_sha256(path) != checksum:
        raise IcuflowError(f"{path} exists and is not the published file. Move it, or choose another --out.")
    return path.exists()


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _download_file(url: str, path: Path, checksum: str, on_progress: Callable[[float, float], None]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as stream:
            stream.writelines(_iter_blocks(url, MAX_FILE_BYTES, on_progress))
        if _compute_sha256(temporary_path) != checksum:
            raise IcuflowError(f"{url} is truncated or modified: its SHA-256 is not the published one. Try again.")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _iter_blocks(url: str, max_size: int, on_progress: Callable[[float, float], None] | None = None) -> Iterator[bytes]:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            total_size, received_size = response.length or 0, 0
            while block := response.read(_BLOCK_BYTES):
                received_size += len(block)
                if max(total_size, received_size) > max_size:
                    raise IcuflowError(f"{url} is larger than the limit of {max_size // 2**20:,} MiB. Check the URL.")
                if on_progress and total_size:
                    on_progress(received_size, total_size)
                yield block
    except (OSError, HTTPException, ValueError) as error:
        raise IcuflowError(
            f"Cannot download {url}: {getattr(error, 'reason', error)}. "
            "Check the URL and the network (HTTPS_PROXY sets a proxy), then try again; completed files are kept."
        ) from None
