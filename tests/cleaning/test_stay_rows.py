import json

import pytest

from icuflow.errors import IcuflowError
from icuflow.readers.table_reader import TableReader
from icuflow.sources.append_options import get_persistent_settings, resolve_append_options
from icuflow.sources.table import source as table
from icuflow.sources.table.mapping import load_mapping
from tests.sources.exports import format_hour, make_stay_row, write_export


def merge_increments(directory, *increments):
    extract = None
    for index, stays in enumerate(increments):
        reader = TableReader(str(write_export(directory / str(index), stays)))
        extract = table.read(reader, table.TableOptions(), extract and extract.stay_rows)
    return extract.stays


@pytest.mark.parametrize(
    ("first_hour", "second_hour", "expected_age"),
    [(2, 1, "1"), (1, 2, "2"), (1, 1, "2"), (1, None, "2"), (None, 1, "2")],
)
def test_rows_are_selected_by_updated_time_and_then_by_append_order(tmp_path, first_hour, second_hour, expected_age):
    rows = [
        [make_stay_row(age=index, updated_time=hour and format_hour(hour))]
        for index, hour in enumerate([first_hour, second_hour], 1)
    ]
    assert merge_increments(tmp_path, *rows)["age"].to_list() == [expected_age]


def test_a_table_that_is_sent_again_does_not_undo_a_later_one(tmp_path):
    with pytest.raises(IcuflowError, match=r"was sent before.*updated_time"):
        merge_increments(tmp_path, [make_stay_row(age=1)], [make_stay_row(age=2)], [make_stay_row(age=1)])


def test_types_and_the_meaning_of_an_empty_flag_come_from_all_increments(tmp_path):
    stays = merge_increments(tmp_path, [make_stay_row("a", died=0, bed="A1")], [make_stay_row("b", died=None, bed=7)])
    assert stays.select("died", "bed").rows() == [(False, "A1"), (None, "7")]


def test_the_stored_mapping_equals_the_mapping_file():
    stored_options = json.loads(json.dumps(get_persistent_settings(table.TableOptions(mapping="eicu-demo-hourly"))))
    stored_mapping, file_mapping = (
        load_mapping(resolve_append_options(table.TableOptions, stored_options, {}).mapping),
        load_mapping("eicu-demo-hourly"),
    )
    assert stored_mapping == file_mapping.model_copy(update={"settings": {}})
    assert resolve_append_options(
        table.TableOptions, stored_options, {"mapping": "eicu-demo-hourly", "date_order": "day_first"}
    ).date_order
