"""Every command with its records and its lake on a real S3 server."""

import tarfile
from pathlib import Path

import polars as pl
import pytest
from deltalake import write_deltalake

import icuflow
from icuflow.cli import main
from icuflow.inference.watcher import DirectoryWatcher
from icuflow.readers.table_reader import TableReader
from icuflow.storage.paths import resolve_path
from icuflow.synthetic.generate import generate
from tests.lake.damage import STUDY as FEATURE_STUDY
from tests.lake.damage import compute_features, read_tables, write_stays
from tests.platform.object_storage import ACCESS_KEY, SECRET_KEY
from tests.readers.test_containers import COMPRESSORS
from tests.small_study import STUDY, write_records


def assert_equal_lakes(first_location, second_location):
    def read_rows(location):
        return {name: sorted(map(str, rows.to_pylist())) for name, rows in read_tables(location).items()}

    assert read_rows(first_location) == read_rows(second_location)


def test_every_format_is_read_as_from_a_disk(s3_server, bucket, tmp_path):
    rows = pl.DataFrame({"a": ["1", "2"], "b": ["x y:%", "z"]})
    (tmp_path / "nested/deeper").mkdir(parents=True)
    for suffix, compress in COMPRESSORS.items():
        (tmp_path / f"nested/deeper/t{suffix[1:]}.csv{suffix}").write_bytes(compress(rows.write_csv().encode()))
    rows.write_parquet(tmp_path / "hive", partition_by="b")
    write_deltalake(tmp_path / "delta", rows.to_arrow(), partition_by=["b"])
    s3_server.upload(tmp_path, bucket)
    for location in (str(tmp_path), bucket):
        for name in ("hive", "delta", *(f"t{suffix[1:]}" for suffix in COMPRESSORS)):
            assert TableReader(location).read_table(name, ["a", "b"]).sort("a").rows() == rows.rows()


def test_mimic_gives_the_same_lake_as_on_a_disk(s3_server, bucket, tmp_path):
    generate(12, tmp_path / "records")
    icuflow.ingest("mimic-iv", tmp_path / "records", tmp_path / "lake")
    main(
        ["ingest", "mimic-iv", s3_server.upload(tmp_path / "records", f"{bucket}/records"), "--lake", f"{bucket}/lake"]
    )
    assert_equal_lakes(tmp_path / "lake", f"{bucket}/lake")
    assert icuflow.open_lake(f"{bucket}/lake").manifest.source == icuflow.open_lake(tmp_path / "lake").manifest.source


def test_physionet_records_are_read_from_a_prefix_and_an_archive(s3_server, bucket, tmp_path):
    for set_name, record_id in (("set-a", 1), ("set-a", 2), ("set-b", 3)):
        (tmp_path / set_name).mkdir(exist_ok=True)
        lines = f"Time,Parameter,Value\n00:00,RecordID,{record_id}\n00:00,Age,60\n00:45,HR,80\n"
        (tmp_path / f"{set_name}/{record_id}.txt").write_text(lines)
    with tarfile.open(tmp_path / "set-b.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "set-b", "set-b")
    (tmp_path / "set-b/3.txt").unlink()
    lake = icuflow.ingest("physionet-2012", s3_server.upload(tmp_path, f"{bucket}/records"), f"{bucket}/lake")
    assert sorted(lake.read("stays")["stay_id"].to_pylist()) == ["1", "2", "3"]


def test_append_features_forget_and_vacuum_give_the_same_lake_as_on_a_disk(s3_server, bucket, tmp_path):
    write_stays(tmp_path / "records/first")
    write_stays(tmp_path / "records/second", 2, 6)
    (tmp_path / "records/mapping.yaml").write_text("settings: {time_zone: Europe/Berlin}")
    s3_server.upload(tmp_path / "records", f"{bucket}/records")
    for root in (tmp_path, bucket):
        icuflow.ingest("table", f"{root}/records/first", f"{root}/lake", mapping=f"{root}/records/mapping.yaml")
        compute_features(f"{root}/lake")
        icuflow.ingest("table", f"{root}/records/second", f"{root}/lake", append=True)
        compute_features(f"{root}/lake")
        assert icuflow.forget("p-SECRET-3", f"{root}/lake") == 1
    assert_equal_lakes(tmp_path / "lake", f"{bucket}/lake")
    copy = s3_server.download(f"{bucket}/lake", tmp_path / "copy")
    assert not any(b"SECRET-3" in path.read_bytes() for path in copy.rglob("*") if path.is_file())
    assert len(list(copy.glob("*/*.parquet"))) == len(list(tmp_path.glob("lake/*/*.parquet")))


@pytest.mark.cluster
def test_train_score_monitor_and_watch(s3_server, bucket, tmp_path, tracking, capfd):
    records = s3_server.upload(write_records(tmp_path / "records", stays=200), f"{bucket}/records")
    lake = icuflow.ingest("table", records, f"{bucket}/lake")
    result = icuflow.train(STUDY | {"name": "objects", "validation": {"scheme": "holdout"}}, lake)
    model_uri = result.model_uris["24h"]
    assert icuflow.monitor(model_uri, lake).checks.height

    watcher = DirectoryWatcher(model_uri, lake, resolve_path(f"{bucket}/incoming"), latest=False)
    s3_server.upload(write_records(tmp_path / "new", stays=5, ids="new", start_year=2024), f"{bucket}/incoming/monday")
    assert [watcher.poll_directory() for _ in range(3)] == [False, True, False]
    assert "stay-new0" in lake.read(watcher.result.table)["stay_id"].to_pylist()

    stored_files = [*Path(tracking.removeprefix("sqlite:///")).parent.rglob("*"), *resolve_path(bucket).rglob("*")]
    texts = [path.read_bytes() for path in stored_files if path.is_file()] + [str(capfd.readouterr()).encode()]
    assert not any(secret.encode() in text for text in texts for secret in (ACCESS_KEY, SECRET_KEY))


def test_frames_need_no_hadoop_connector(spark, s3_server, bucket, tmp_path, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setitem(spark.sparkContext.environment, name, value)  # as spark.executorEnv does
    lakes = [icuflow.ingest("table", write_stays(tmp_path / "records"), f"{root}/lake") for root in (tmp_path, bucket)]
    for get_frame in (lambda lake: lake.events(), lambda lake: icuflow.build_features(FEATURE_STUDY, lake)):
        local_rows, remote_rows = (sorted(map(str, get_frame(lake).collect())) for lake in lakes)
        assert local_rows == remote_rows != []
