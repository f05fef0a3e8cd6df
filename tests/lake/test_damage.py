"""A damaged file of a lake at a path gives an error or the undamaged rows, and the error's remedy works."""

import shutil
from random import Random

import pytest

import icuflow
from icuflow.cli import main
from icuflow.errors import DamagedLakeError, IcuflowError
from icuflow.features.materialization import materialize_features
from icuflow.training.sample_scan import SampleTable, StayLookup
from icuflow.training.sample_summary import summarize_stays
from tests.lake.damage import (
    DAMAGE_KINDS,
    STUDY,
    compute_features,
    damage_temporarily,
    delete_file,
    empty_file,
    flip_bit,
    read_files,
    read_tables,
    truncate_file,
    write_stays,
)
from tests.released.archives import extract_archive

TABLES = ["manifest", "stays", "timelines", "quality", "coverage", "stay_rows", "waiting", "coverage_levels"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """An export, an increment, and their lake with a feature table, which has no file of an earlier version."""
    directory = tmp_path_factory.mktemp("damage")
    lake = icuflow.ingest("table", write_stays(directory / "export"), directory / "lake")
    icuflow.ingest("table", write_stays(directory / "increment", 2, 6), lake, append=True)
    compute_features(lake)
    icuflow.vacuum(lake)
    return directory


@pytest.fixture
def location(template, tmp_path):
    return shutil.copytree(template / "lake", tmp_path / "lake")


def find_data_file(location, table):
    (path,) = location.glob(f"{table}/*.parquet")
    return path


def list_commits(location, table):
    return sorted(location.glob(f"{table}/_delta_log/*.json"))


def read_table(location, table):
    lake = icuflow.open_lake(location)
    return lake.manifest if table == "manifest" else lake.read(table)


def test_flipped_bit_in_timelines_always_stops_features(location):
    study, lake = icuflow.load_study(STUDY), icuflow.open_lake(location)
    for seed in range(12):
        with damage_temporarily(find_data_file(location, "timelines"), flip_bit, Random(seed)):
            before = read_files(location)
            with pytest.raises(DamagedLakeError, match=r"'timelines'.*checksum.*ingest --replace"):
                materialize_features(study, lake, rebuild=True)
            assert read_files(location) == before


@pytest.mark.parametrize("table", TABLES)
def test_damaged_data_file_is_an_error(location, table):
    for damage in DAMAGE_KINDS:
        with (
            damage_temporarily(find_data_file(location, table), damage, Random(0)),
            pytest.raises(DamagedLakeError, match=f"'{table}'.*ingest --replace"),
        ):
            read_table(location, table)


@pytest.mark.parametrize("table", ["manifest", "stays", "timelines"])
def test_damaged_log_never_gives_other_rows(location, table):
    expected, random, error_count = read_table(location, table), Random(1), 0
    for path in list_commits(location, table):
        for damage in [*DAMAGE_KINDS, *[flip_bit] * 8, truncate_file]:
            with damage_temporarily(path, damage, random):
                try:
                    assert read_table(location, table) == expected
                except DamagedLakeError as error:
                    assert "SECRET" not in str(error)
                    error_count += 1
    assert error_count >= 10


@pytest.mark.parametrize("damage", [delete_file, empty_file])
def test_lost_manifest_commit_does_not_return_to_an_earlier_lake(template, tmp_path, damage):
    lake = icuflow.ingest("table", template / "export", tmp_path)
    icuflow.ingest("table", template / "increment", lake, append=True)
    damage(list_commits(tmp_path, "manifest")[-1], None)
    with pytest.raises(DamagedLakeError, match=r"'manifest'.*last commit"):
        icuflow.open_lake(tmp_path)


@pytest.mark.parametrize("append", [True, False])
def test_lake_without_its_manifest_is_not_taken_for_a_new_one(template, location, append):
    shutil.rmtree(location / "manifest")
    with pytest.raises(DamagedLakeError, match="--replace"):
        icuflow.ingest("table", template / "increment", location, append=append)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*/*.parquet", truncate_file),
        ("manifest/*.parquet", flip_bit),
        ("[st]*/*.parquet", delete_file),
        ("*/_delta_log/*.json", truncate_file),
        ("[fst]*/_delta_log/*1.json", empty_file),
        ("*/_delta_log/*0.json", delete_file),
        ("*/_delta_log/*1.json", delete_file),
    ],
)
def test_replace_recovers(template, location, pattern, damage):
    for path in sorted(location.glob(pattern)):
        damage(path, Random(2))
    with pytest.raises(DamagedLakeError):
        read_tables(location)

    icuflow.ingest("table", template / "export", location, replace=True)
    icuflow.ingest("table", template / "increment", location, append=True)
    compute_features(location)
    icuflow.vacuum(location)

    assert read_tables(location) == read_tables(template / "lake")
    assert not list(location.glob("*/_damaged_log*"))


def test_failed_replace_leaves_a_damaged_lake_unchanged(template, location):
    truncate_file(list_commits(location, "timelines")[0], Random(0))
    before = read_files(location)
    with (
        pytest.raises(IcuflowError, match="stop"),
        icuflow.open_lake(location).open_transaction(replacing=True) as transaction,
    ):
        transaction.write("timelines", read_table(location, "stays"))
        raise IcuflowError("stop")
    assert read_files(location) == before


@pytest.mark.parametrize("pattern", ["*.parquet", "_delta_log/*.json"])
@pytest.mark.parametrize("remedy", [compute_features, icuflow.vacuum])
def test_damaged_derived_table_is_recomputed_or_deleted(location, pattern, remedy):
    table, expected = compute_features(location), read_tables(location)
    (path,) = (location / table).glob(pattern)
    truncate_file(path, Random(0))
    with pytest.raises(DamagedLakeError, match=r"`icuflow features` again.*`icuflow vacuum`"):
        read_table(location, table)
    remedy(location)
    if remedy is icuflow.vacuum:
        del expected[table]
    assert read_tables(location) == expected


def test_vacuum_deletes_no_file_of_a_table_with_a_damaged_log(location):
    empty_file(list_commits(location, "timelines")[-1], None)
    path = find_data_file(location, "timelines")
    with pytest.raises(DamagedLakeError):
        icuflow.vacuum(location)
    assert path.exists()


def test_files_vacuumed_by_another_job_are_not_reported_as_damage(template, location):
    outdated = icuflow.open_lake(location)
    icuflow.vacuum(icuflow.ingest("table", template / "export", location, replace=True))
    with pytest.raises(IcuflowError, match="Another job changed"):
        outdated.read("stays")


def test_training_input_is_verified(location):
    table = compute_features(location)
    flip_bit(find_data_file(location, table), Random(0))
    lake = icuflow.open_lake(location)
    with pytest.raises(DamagedLakeError, match="checksum"):
        summarize_stays(SampleTable(lake, table, StayLookup.from_ids([])), 1, [])


def test_command_line_prints_one_line(location):
    truncate_file(find_data_file(location, "stays"), Random(0))
    with pytest.raises(SystemExit, match=r"\AError: Table 'stays' of the lake at .* is damaged: .*--replace`\.\Z"):
        main(["features", "demo", "--lake", str(location)])


@pytest.mark.parametrize("table", ["manifest", "stays", "timelines"])
def test_truncated_file_without_checksum_is_an_error(template, tmp_path, table):
    for path in extract_archive("deltalake", tmp_path).glob(f"{table}/*.parquet"):
        truncate_file(path, Random(0))
    with pytest.raises(DamagedLakeError, match=f"'{table}'"):
        read_tables(tmp_path)
    icuflow.ingest("table", template / "export", tmp_path, replace=True)
    assert len(read_tables(tmp_path)["stays"]) == 6


@pytest.mark.parametrize("executor", ["threads", "spark"])
def test_data_frames_and_tasks_verify_checksums(spark, location, monkeypatch, executor):
    monkeypatch.setenv("ICUFLOW_EXECUTOR", executor)
    lake = icuflow.open_lake(location)
    assert lake.stays().count() == 8
    flip_bit(find_data_file(location, "timelines"), Random(0))
    for read in (lake.events, lambda: icuflow.build_features(STUDY, lake, rebuild=True)):
        with pytest.raises(DamagedLakeError, match=r"\ATable 'timelines'.*checksum.*--replace`\.\Z"):
            read()
