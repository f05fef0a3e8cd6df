import pickle
import traceback
from random import Random

import pytest

import icuflow
from icuflow.errors import IcuflowError, StorageError
from icuflow.storage.paths import remove_tree, resolve_path
from tests.platform.object_storage import ACCESS_KEY, SECRET_KEY


def describe_tree(root):
    def list_names(paths):
        return sorted(str(path.relative_to(root)) for path in paths)

    files = sorted(path for path in root.rglob("*") if path.is_file())
    return (
        [(path.name, path.stem, path.suffix, path.stat().st_size, path.read_bytes()) for path in files],
        [list_names(root.glob(pattern)) for pattern in ("*", "*.gz", "*/*.csv", "a b/*", "absent/*")],
        [(root / name).exists() for name in ("a b", "a", "absent")],
    )


@pytest.mark.parametrize("seed", range(3))
def test_objects_behave_as_local_files_do(bucket, tmp_path, seed):
    trees = []
    for root in (tmp_path, resolve_path(bucket)):
        random = Random(seed)
        for _ in range(8):
            directory = root / "/".join(random.choices(["a b", "é[1]", "x=%20+#"], k=random.randrange(3)))
            directory.mkdir(parents=True, exist_ok=True)
            (directory / random.choice(["t.csv", "t.csv.gz", ".hidden"])).write_bytes(
                random.randbytes(random.randrange(9))
            )
        trees.append(describe_tree(root))
        remove_tree(root)
        assert not any(path.is_file() for path in root.rglob("*"))
    assert trees[0] == trees[1]


def test_a_stream_seeks_and_a_missing_object_is_not_found(bucket):
    path = resolve_path(f"{bucket}/t")
    path.write_bytes(b"0123456789")
    with path.open("rb") as stream:
        assert (stream.seek(-3, 2), stream.read(), stream.seek(2), stream.read(2)) == (7, b"789", 2, b"23")
    path.unlink()
    path.unlink(missing_ok=True)
    for method in (path.read_bytes, path.stat):
        with pytest.raises(FileNotFoundError):
            method()


def test_a_path_is_sent_to_tasks_without_credentials(bucket):
    path = resolve_path(bucket)
    assert not path.exists()
    content = pickle.dumps(path)
    assert pickle.loads(content) == path
    assert SECRET_KEY.encode() not in content
    assert ACCESS_KEY.encode() not in content


@pytest.mark.parametrize(
    "location",
    [
        "s3://key:hunter2@icu/lake",
        "s3://key:hunter2/more@icu/lake",
        "s3://hunter2@icu/lake",
        "s3://icu/lake?secret_key=hunter2",
        "S3A://key:hunter2@icu/lake",
    ],
)
def test_credentials_in_a_uri_are_rejected_and_not_quoted(bucket, tmp_path, location):
    for call in (lambda: icuflow.open_lake(location), lambda: icuflow.ingest("table", location, tmp_path / "lake")):
        with pytest.raises(IcuflowError, match="credentials or a query string") as raised:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_storage_errors_name_their_cause(bucket, monkeypatch, tmp_path):
    with pytest.raises(StorageError, match="s3://absent/records: the bucket does not exist"):
        icuflow.ingest("table", "s3://absent/records", tmp_path / "lake")
    with pytest.raises(StorageError, match="s3://absent/lake: the bucket does not exist"):
        icuflow.open_lake("s3://absent/lake")
    with pytest.raises(IcuflowError, match="There is no lake at s3://icu/"):
        icuflow.open_lake(bucket)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    for call in (lambda: icuflow.open_lake(bucket), lambda: icuflow.ingest("table", bucket, tmp_path / "lake")):
        with pytest.raises(StorageError, match="access is denied") as raised:
            call()
        assert "hunter2" not in str(raised.value)
