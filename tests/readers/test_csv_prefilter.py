import csv
import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.errors import IcuflowError
from icuflow.readers import delimited
from icuflow.readers.batch import reject_cells
from icuflow.readers.table_reader import TableReader

SHORT_TEXT = st.text('x7,"\n', max_size=4)
TEXT = st.builds(lambda start, padding, end: start + "x" * padding + end, SHORT_TEXT, st.integers(0, 140), SHORT_TEXT)
CODES = st.sampled_from(["7", "220045", "8", "999999", "1234567", "007", "0", "8x", " 8", ""])


def iter_filtered_batches(directory, content):
    """Write `content` to `directory` and read it with blocks small enough to enable the prefilter."""
    (directory / "t.csv").write_text(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 5)
        selection = TableReader(str(directory)).get_table("t").select_columns(["before", "item", "after"])
        yield from selection.with_code_filter("item", ["7", "220045"]).iter_batches()


@given(
    st.lists(st.tuples(TEXT, CODES, TEXT.map("y{}".format)), min_size=1, max_size=30), st.sampled_from(["\n", "\r\n"])
)
def test_only_regular_rows_with_unrequested_codes_are_dropped_and_counted(tmp_path_factory, rows, line_end):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    writer.writerows([("before", "ITEM", "after"), *rows])
    batches = list(
        iter_filtered_batches(tmp_path_factory.mktemp("prefilter"), text.getvalue().replace("\r\n", line_end))
    )
    kept_rows = [row for batch in batches for row in batch.rows.drop("_row").fill_null("").rows()]
    assert kept_rows == [row for row in rows if row[1] not in ("8", "999999")]
    skipped_counts = sum((batch.skipped for batch in batches), Counter())
    assert skipped_counts == Counter(code for _, code, _ in rows if code in ("8", "999999"))


@pytest.mark.parametrize("padding", range(58, 68))
def test_row_with_a_quote_inside_a_field_is_passed_to_the_parser(tmp_path, padding):
    rows = f'{"x" * padding}"y",8,b\n{"x" * padding},8,"b"\n'
    (batch,) = iter_filtered_batches(tmp_path, f"before,item,after\n{rows * 3}")
    assert batch.rows["before"].to_list() == [f'{"x" * padding}"y"'] * 3


def test_truncated_row_is_rejected_even_if_its_code_is_not_requested(tmp_path):
    with pytest.raises(IcuflowError, match="line 22 has 2 fields"):
        list(iter_filtered_batches(tmp_path, "before,item,after\n" + "a,8,b\n" * 20 + "a,8"))


def test_error_names_the_line_number_before_filtering(tmp_path):
    with pytest.raises(IcuflowError, match="line 42, column 'after'"):
        for batch in iter_filtered_batches(tmp_path, "before,item,after\n" + '"a\na",8,b\n' * 20 + "a,7,bad\n"):
            with batch.locate_errors() as rows:
                reject_cells(rows, rows["after"] == "bad", "after", "no.")
