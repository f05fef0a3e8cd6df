"""File settings and damaged ids, through ingest, append and forget."""

import bz2

import polars as pl
import pytest

import icuflow
from icuflow.inference.input_directory import list_deliveries
from tests.sources.exports import as_frame, make_event_row, make_stay_row, write_export


def read_stays(lake, *columns):
    return sorted(pl.DataFrame(icuflow.open_lake(lake).read("stays")).select(columns).rows())


def count_events(lake):
    return pl.DataFrame(icuflow.open_lake(lake).read("coverage"))["events"].sum()


def test_append_and_forget_match_ids_in_another_spelling(tmp_path):
    lake = tmp_path / "lake"
    stays = [make_stay_row("007", patient_id="01", dose="1,5"), make_stay_row("8", patient_id="2", dose="2")]
    icuflow.ingest(
        "table", write_export(tmp_path / "first", stays, [make_event_row(stay_id="8")]), lake, decimal_mark=","
    )
    (tmp_path / "second").mkdir()
    corrected = as_frame([make_stay_row()]).with_columns(stay_id=7.0, patient_id=1.0, dose=1.125)
    corrected.write_parquet(tmp_path / "second/stays.parquet")
    icuflow.ingest("table", tmp_path / "second", lake, append=True)
    assert read_stays(lake, "stay_id", "patient_id", "dose") == [("007", "01", 1.125), ("8", "2", 2)]
    with pytest.raises(icuflow.IcuflowError, match="lost digits"):
        icuflow.forget("1.23457E+11", lake)
    assert icuflow.forget("1.0", lake) == 1
    assert read_stays(lake, "stay_id") == [("8",)]


def test_deliveries_use_the_encoding_of_the_first_ingest(tmp_path):
    def write_stays(path, stay_id, encoding, compress=bytes):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(compress(as_frame([make_stay_row(stay_id, site="Süd")]).write_csv().encode(encoding)))
        return path.parent

    lake = tmp_path / "lake"
    export = write_stays(write_export(tmp_path / "first") / "stays.csv", "a", "windows-1252")
    icuflow.ingest("table", export, lake, encoding="windows-1252")
    icuflow.ingest(
        "table", write_stays(tmp_path / "second/stays.csv", "b", "utf-16"), lake, append=True, encoding="utf-16"
    )
    (delivery,) = list_deliveries(write_stays(tmp_path / "inbox/stays-0930.psv.bz2", "c", "windows-1252", bz2.compress))
    icuflow.ingest("table", delivery.path, lake, append=True)
    assert read_stays(lake, "site") == [("Süd",)] * 3


def test_encoding_and_decimal_mark_apply_to_a_published_source(tmp_path):
    (tmp_path / "export").mkdir()
    records = "RecordID;Time;Parameter;Value\n1;00:00;RecordID;1\n1;00:00;Age;60,5\n1;00:45;pH;7,352\n"
    (tmp_path / "export/records.csv").write_text(records, encoding="utf-16")
    icuflow.ingest("physionet-2012", tmp_path / "export", tmp_path / "lake", encoding="utf-16", decimal_mark=",")
    assert (read_stays(tmp_path / "lake", "age"), count_events(tmp_path / "lake")) == ([(60.5,)], 1)


def test_unknown_encoding_is_an_error(tmp_path):
    with pytest.raises(icuflow.IcuflowError, match="encoding: 'klingon' is not a text encoding"):
        icuflow.ingest("table", write_export(tmp_path), tmp_path / "lake", encoding="klingon")
