import gzip
import shutil

import pytest

from icuflow.errors import IcuflowError
from tests.sources.reading import read_source


def write_set(directory, *record_ids):
    directory.mkdir(parents=True)
    for record_id in record_ids:
        (directory / f"{record_id}.txt").write_text(f"Time,Parameter,Value\n00:00,RecordID,{record_id}\n00:45,HR,80\n")
    return directory


def test_every_set_is_read_in_any_container(tmp_path):
    record = write_set(tmp_path / "a/b/c/set-a", 1, 2) / "2.txt"
    record.with_suffix(".txt.gz").write_bytes(gzip.compress(record.read_bytes()))
    record.unlink()
    for record_id, archive_format in enumerate(["tar", "bztar", "xztar", "zip"], 3):
        directory = write_set(tmp_path / f"set-{record_id}", record_id)
        shutil.make_archive(directory, archive_format, directory)
        shutil.rmtree(directory)
    outcomes = b"RecordID,In-hospital_death\n1,0\n"
    (tmp_path / "Outcomes-a.txt.gz").write_bytes(gzip.compress(outcomes))
    stays = read_source("physionet-2012", tmp_path).stays
    assert dict(stays["stay_id", "died"].rows()) == dict.fromkeys("23456") | {"1": False}


def test_partly_extracted_set_is_rejected(tmp_path):
    directory = write_set(tmp_path / "set-a", 1, 2)
    shutil.make_archive(directory, "gztar", directory)
    assert len(read_source("physionet-2012", tmp_path).stays) == 2
    (directory / "2.txt").unlink()
    with pytest.raises(IcuflowError, match=r"set-a\.tar\.gz has 1 records that"):
        read_source("physionet-2012", tmp_path)


@pytest.mark.parametrize("name", ["set-b.7z", "set-a/2.xlsx"])
def test_records_in_an_unsupported_format_are_rejected(tmp_path, name):
    write_set(tmp_path / "set-a", 1)
    (tmp_path / name).touch()
    with pytest.raises(IcuflowError, match="not supported"):
        read_source("physionet-2012", tmp_path)
