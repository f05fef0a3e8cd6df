import shutil

import pytest

from icuflow.errors import IcuflowError
from tests.sources.reading import read_source

RECORD_TEMPLATE = """Time,Parameter,Value
00:00,RecordID,{id}
00:00,Age,54
00:00,Gender,-1
00:00,Height,-1
00:00,ICUType,3
00:00,Weight,70
00:45,FiO2,0.4
00:45,Temp,98.6
35:19,pH,735
35:19,,3
48:00,AST,1.422e+03
"""
OUTCOMES_HEADER = "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n"


def write_records(directory, *outcomes):
    (directory / "set-a").mkdir()
    for record_id in range(max(len(outcomes), 1)):
        (directory / "set-a" / f"{record_id}.txt").write_text(RECORD_TEMPLATE.format(id=record_id))
    if outcomes:
        lines = (f"{record_id},6,-1,{outcome}\n" for record_id, outcome in enumerate(outcomes))
        (directory / "Outcomes-a.txt").write_text(OUTCOMES_HEADER + "".join(lines))
    return directory


def get_hours(stay, column):
    return stay[column] and (stay[column] - stay["admit_time"]).total_seconds() / 3600


def test_record_is_parsed_to_a_stay_and_events_with_minus_one_as_null(tmp_path):
    result = read_source("physionet-2012", write_records(tmp_path, "5,-1,0"))
    stay = result.stays.row(0, named=True)
    assert (stay["site"], stay["age"], stay["sex"], get_hours(stay, "observed_until")) == ("MICU", 54, None, 48)
    events = {concept: (hour, value) for concept, hour, value in result.events["concept", "hour", "value"].rows()}
    events.pop("ph", None)  # rescued or rejected, as the dictionary says
    assert events == {"weight": (0, 70), "fio2": (0.75, 40), "temperature": (0.75, 37), "ast": (48, 1422)}
    assert result.row_counts.read == 11


@pytest.mark.parametrize(
    ("outcome", "died", "interval"),
    [
        ("6,5,1", True, (120, 144)),
        ("2,1,1", True, (48, 72)),
        ("7,-23,1", True, (168, 192)),
        ("5,300,0", False, (None, None)),
        ("-1,-1,0", False, (None, None)),
    ],
)
def test_death_is_an_interval_after_hour_48_and_depends_only_on_the_flag(tmp_path, outcome, died, interval):
    stay = read_source("physionet-2012", write_records(tmp_path, outcome)).stays.row(0, named=True)
    assert (stay["died"], (get_hours(stay, "death_after"), get_hours(stay, "death_time"))) == (died, interval)


def test_outcomes_are_null_without_an_outcomes_file(tmp_path):
    result = read_source("physionet-2012", write_records(tmp_path))
    assert result.stays["died"].to_list() == [None]
    assert "Outcomes" in result.extract.missing


def test_outcome_columns_are_hindsight_and_short_lookaheads_are_excluded(tmp_path):
    facts = read_source("physionet-2012", write_records(tmp_path, "5,-1,0")).extract.facts
    assert set(facts.hindsight) == {"saps_i", "sofa_published", "length_of_stay", "survival"}
    assert (facts.shortest_lookahead, bool(facts.no_icu_deaths)) == ("3d", True)


@pytest.mark.parametrize("archive_format", ["gztar", "zip"])
def test_archive_equals_its_directory_and_both_together_are_read_once(tmp_path, archive_format):
    expected = read_source("physionet-2012", write_records(tmp_path, "5,-1,0", "6,5,1"))
    archive = shutil.make_archive(str(tmp_path / "set-a"), archive_format, tmp_path, "set-a")
    for result in (read_source("physionet-2012", archive), read_source("physionet-2012", tmp_path)):
        assert result.stays.equals(expected.stays)
        assert result.events.equals(expected.events)


@pytest.mark.parametrize("truncated_byte_count", [4, 100])
def test_truncated_archive_is_rejected(tmp_path, truncated_byte_count):
    shutil.make_archive(str(write_records(tmp_path) / "set-a"), "gztar", tmp_path, "set-a")
    archive = tmp_path / "set-a.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-truncated_byte_count])
    with pytest.raises(IcuflowError, match=r"set-a\.tar\.gz is truncated"):
        read_source("physionet-2012", archive)


@pytest.mark.parametrize(
    ("line", "message"), [("12:00,H", "line 13 has fewer"), ("noon,HR,80", "line 13, column 'Time'")]
)
def test_malformed_line_is_located_without_the_record_id(tmp_path, line, message):
    (write_records(tmp_path) / "set-a" / "132539.txt").write_text(RECORD_TEMPLATE.format(id=132539) + line)
    with pytest.raises(IcuflowError, match=f"record number 2, {message}") as error_info:
        read_source("physionet-2012", tmp_path)
    assert "132539" not in str(error_info.value)


def test_sets_a_and_b_have_8000_stays_and_1122_deaths(real_data):
    result = read_source("physionet-2012", real_data / "physionet-2012")
    assert (len(result.stays), result.stays["died"].sum(), result.stays["site"].n_unique()) == (8000, 1122, 4)
    assert result.row_counts.read == 3_520_515
