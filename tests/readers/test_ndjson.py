import json
import random

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.readers import ndjson
from icuflow.readers.ndjson import LineRange, decode_lines
from icuflow.readers.streams import InputFile


@pytest.mark.parametrize("seed", range(10))
def test_ranges_read_each_line_once_and_know_its_number(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(ndjson, "RANGE_BYTES", rng.randrange(10, 200))
    monkeypatch.setattr(ndjson, "BLOCK_BYTES", rng.randrange(1, 200))
    numbers = [number for number in range(1, 21) if rng.random() < 0.8]
    lines = [
        json.dumps({"number": number, "text": "é" * rng.randrange(30)}, ensure_ascii=False) if number in numbers else ""
        for number in range(1, 21)
    ]
    path = tmp_path / "rows.ndjson"
    path.write_bytes((rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])).encode())
    locations = [
        (number, batch.locate_row(row_index))
        for line_range in LineRange.split_file(InputFile(path))
        for batch in line_range.iter_batches()
        for number, row_index in decode_lines(batch.rows, {"number": pl.Int64()}).iter_rows()
    ]
    assert locations == [(number, f"{path}, line {number}") for number in numbers]


def test_line_above_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(ndjson, "BLOCK_BYTES", 10)
    monkeypatch.setattr(ndjson, "MAX_LINE_BYTES", 2**20)
    (tmp_path / "rows.ndjson").write_text("{" * 2**21)
    with pytest.raises(IcuflowError, match=r"rows\.ndjson has a line of more than 1 MiB"):
        list(LineRange(InputFile(tmp_path / "rows.ndjson")).iter_batches())
