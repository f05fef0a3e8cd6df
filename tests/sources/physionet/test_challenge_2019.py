import shutil

import pytest

from icuflow.errors import IcuflowError
from tests.sources.physionet.records_2019 import HEADER, remove_labels, write_records
from tests.sources.published import get_hours_after_admission
from tests.sources.reading import read_source

LINES = [
    HEADER,
    "NaN|NaN|NaN|NaN|NaN|NaN|83.14|0|0|1|-36|3|0",
    "97|NaN|NaN|1.15|0.4|NaN|83.14|0|0|1|-36|4|0",
    "NaN|NaN|NaN|8.5|NaN|NaN|83.14|0|0|1|-36|5|1",
]


def read_records(directory, **records):
    return read_source("physionet-2019", write_records(directory, records))


def test_a_record_is_a_stay_whose_rows_are_known_at_their_iculos(tmp_path):
    result = read_records(tmp_path, p100007=LINES)
    columns = ("stay_id", "site", "age", "sex", "unit_type", "discharge_time", "died")
    assert result.stays.select(columns).rows() == [("p100007", "B", 83.14, "F", "SICU", None, None)]
    times = ("hospital_admit_time", "observed_from", "observed_until")
    assert [get_hours_after_admission(result, name) for name in times] == [[-36], [3], [5]]
    assert result.events.select("concept", "known_hour", "value").rows() == [
        ("calcium", 5, 8.5),
        ("fio2", 4, 40),
        ("heart_rate", 4, 97),
        *(("icu_hours", hour, hour) for hour in (3, 4, 5)),
        ("ionized_calcium", 4, 1.15),
        *(("sepsis_label", hour, hour == 5) for hour in (3, 4, 5)),
    ]


def test_labelled_and_unlabelled_records_are_read_together(tmp_path):
    events = read_records(tmp_path, p000001=LINES, p000002=remove_labels(LINES)).events
    assert events.filter(concept="sepsis_label")["stay_id"].unique().to_list() == ["p000001"]
    assert events.filter(concept="heart_rate")["stay_id"].to_list() == ["p000001", "p000002"]


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_the_site_comes_from_the_name_of_a_directory_or_archive(tmp_path, archive_format):
    write_records(tmp_path / "training_setA", {"first": LINES})
    directory = write_records(tmp_path / "training_setB", {"second": LINES})
    shutil.make_archive(directory, archive_format, directory)
    shutil.rmtree(directory)
    assert dict(read_source("physionet-2019", tmp_path).stays["stay_id", "site"].rows()) == {
        "first": "A",
        "second": "B",
    }


def test_one_file_is_read_without_the_others_of_its_directory(tmp_path):
    write_records(tmp_path, {"p000001": LINES, "p000002": LINES})
    assert read_source("physionet-2019", tmp_path / "p000002.psv").stays["stay_id"].to_list() == ["p000002"]


@pytest.mark.parametrize(
    "rewrite_line",
    [
        lambda line: line + "\r",
        lambda line: line + "\n",
        lambda line: line.upper().replace("|", ","),
        lambda line: line.replace("NaN", "").replace("|", "\t"),
        lambda line: "|".join(f'"{cell}"' for cell in reversed(line.replace("NaN", "NA").split("|"))),
    ],
)
def test_a_record_that_another_program_saved_gives_the_same_events(tmp_path, rewrite_line):
    expected = read_records(tmp_path / "published", p000001=LINES, p000002=LINES).events
    lines = list(map(rewrite_line, LINES))
    assert read_records(tmp_path / "saved", p000001=lines, p000002=lines).events.equals(expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*LINES, "80|97"], "record number 2, line 5 has 2 fields"),
        ([*LINES[:2], LINES[2].replace("97", "fast")], "record number 2, line 3, column 'HR': expected a number"),
        ([*LINES[:2], LINES[2][:-1] + "2"], "record number 2, line 3, column 'SepsisLabel': expected 0 or 1"),
        ([*LINES[:2], LINES[2].replace("|4|", "|NaN|")], "line 3, column 'ICULOS': expected a whole number"),
        ([*LINES, LINES[-1]], "1 records repeat a value of ICULOS"),
        (LINES[1:], "record number 2, line 1 must name each column once"),
        (LINES[:1], "record number 2 has no rows"),
    ],
)
def test_an_invalid_record_is_located_without_its_id(tmp_path, lines, message):
    with pytest.raises(IcuflowError, match=message) as error:
        read_records(tmp_path, p000001=LINES, p000002=lines)
    assert "p000002" not in str(error.value)
