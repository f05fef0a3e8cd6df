"""Every request here goes to a server that the test starts on the loopback interface."""

import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from icuflow.cli.records import fetch as fetch_command
from icuflow.errors import IcuflowError
from icuflow.plugins import list_plugins
from icuflow.sources import download
from icuflow.sources.download import download_dataset, find_open_dataset
from icuflow.sources.registry import SOURCE_GROUP

FILES = {"LICENSE.txt": b"terms", "icu/icustays.csv.gz": b"x" * 600_000}
CHECKSUMS = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
DEMO = find_open_dataset("mimic-iv-demo")


@pytest.fixture
def server_directory(tmp_path):
    directory = tmp_path / "server" / DEMO.url_path
    (directory / "icu").mkdir(parents=True)
    for name, content in FILES.items():
        (directory / name).write_bytes(content)
    (directory / "SHA256SUMS.txt").write_text("".join(f"{digest} {name}\n" for name, digest in CHECKSUMS.items()))
    return directory


@pytest.fixture
def mirror_url(server_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_command_prints_the_licence_downloads_every_file_and_suggests_the_next_command(mirror_url, tmp_path, capsys):
    fetch_command("mimic-iv-demo", tmp_path / "out", mirror_url)
    assert read_files(tmp_path / "out") == FILES
    output = capsys.readouterr().out
    assert "Open Database License" in output
    assert "icuflow ingest mimic-iv " in output


def test_second_run_downloads_only_missing_files(mirror_url, tmp_path):
    download_dataset(DEMO, tmp_path / "out", mirror_url)
    (tmp_path / "out/LICENSE.txt").unlink()
    assert download_dataset(DEMO, tmp_path / "out", mirror_url) == [tmp_path / "out/LICENSE.txt"]


def test_dataset_with_builtin_checksums_needs_no_listing(server_directory, mirror_url, tmp_path):
    (server_directory / "SHA256SUMS.txt").unlink()
    download_dataset(DEMO.model_copy(update={"files": CHECKSUMS}), tmp_path / "out", mirror_url)
    assert read_files(tmp_path / "out") == FILES


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_bytes(b"x" * 1000), "icustays.csv.gz is truncated or modified"),
        (lambda path: path.unlink(), "Cannot download .*icustays.csv.gz"),
    ],
)
def test_failed_download_leaves_no_partial_file(server_directory, mirror_url, tmp_path, corrupt_file, message):
    corrupt_file(server_directory / "icu/icustays.csv.gz")
    with pytest.raises(IcuflowError, match=message):
        download_dataset(DEMO, tmp_path / "out", mirror_url)
    assert list(read_files(tmp_path / "out")) == ["LICENSE.txt"]


def test_file_over_the_size_limit_is_rejected(mirror_url, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_FILE_BYTES", 1000)
    with pytest.raises(IcuflowError, match="larger than the limit"):
        download_dataset(DEMO, tmp_path / "out", mirror_url)


@pytest.mark.parametrize("listing", ["<html>Sign in</html>", "", f"{CHECKSUMS['LICENSE.txt']} ../LICENSE.txt"])
def test_invalid_checksum_listing_is_rejected(server_directory, mirror_url, tmp_path, listing):
    (server_directory / "SHA256SUMS.txt").write_text(listing)
    with pytest.raises(IcuflowError, match="not a list of SHA-256 sums"):
        download_dataset(DEMO, tmp_path / "out", mirror_url)


def test_existing_file_is_never_overwritten(mirror_url, tmp_path):
    (tmp_path / "LICENSE.txt").write_text("mine")
    with pytest.raises(IcuflowError, match="exists and is not the published file"):
        download_dataset(DEMO, tmp_path, mirror_url)
    assert (tmp_path / "LICENSE.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["physionet-2012", "mimic-iv-demo", "mimic-iii-demo", "eicu-demo"])
def test_each_open_dataset_names_a_registered_source(name):
    assert find_open_dataset(name).source in list_plugins(SOURCE_GROUP)


def test_unknown_dataset_is_rejected_with_a_suggestion():
    with pytest.raises(IcuflowError, match="did you mean 'mimic-iv-demo'"):
        find_open_dataset("mimic4-demo")
