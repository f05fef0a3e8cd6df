import errno
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

from icuflow.lake import parquet
from icuflow.lake.store import Partition


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("values", [[0.5], [[0.5]]])
def test_a_full_disk_is_an_os_error_with_either_writer(tmp_path, monkeypatch, values):
    monkeypatch.setattr(parquet, "uuid4", lambda: SimpleNamespace(hex="0"))
    partition = Partition(0, pa.table({"values": values * 10_000}))
    path = tmp_path / parquet.write_file(tmp_path, "full", partition).name
    path.unlink()
    path.symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left") as raised:
        parquet.write_file(tmp_path, "full", partition)
    assert raised.value.errno == errno.ENOSPC
