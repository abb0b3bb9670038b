"""The kernels as a Spark worker meets them: from a zip, fed by Arrow and by memory maps."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.rows import Rows
from covisit_spark.runtime import workers

SCRIPT = """
import sys
import numpy as np
from covisit_spark.kernels.core import arrange
from covisit_spark.kernels.ranking import recommend, similar

labels = np.array([1, 0, 1], np.int64)
for writable in (True, False):
    labels.flags.writeable = writable
    starts, cells = arrange.bucket(labels, 2)
    assert cells.tolist() == [1, 0, 2]
assert ".zip" in arrange.__file__ and "pandas" not in sys.modules
"""


def run_from_zip(folder, cache):
    folder.mkdir(exist_ok=True)
    (archive := folder / "shipped.zip").write_bytes(workers._package())
    environment = {**os.environ, "PYTHONPATH": str(archive), "NUMBA_CACHE_DIR": str(cache), "NUMBA_DEBUG_CACHE": "1"}
    return subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True, capture_output=True, text=True)


def test_a_zip_at_a_new_path_finds_the_one_compiled_version(tmp_path):
    first, second = (run_from_zip(tmp_path / name, tmp_path / "cache").stdout for name in "ab")
    assert (first.count("data saved"), second.count("data saved"), second.count("data loaded")) == (1, 0, 1)


def test_kernels_run_without_a_cache_folder(tmp_path):
    (tmp_path / "file").touch()
    assert "data saved" not in run_from_zip(tmp_path, tmp_path / "file").stdout


def test_rows_survive_arrow():
    lists = [[1, 2], None, [], [3], [4, 5, 6]]
    table = pa.concat_tables([pa.table({"items": pa.array(lists, pa.list_(pa.int32()))})] * 2)
    for part in (table, table.slice(3, 2), table.slice(0, 0), table.to_batches()[0].slice(1)):
        rows = Rows.from_arrow(part, ["items"])
        assert rows.items.dtype == np.int32
        found = [rows.slice(row, row + 1).items.tolist() for row in range(rows.count)]
        assert found == [row or [] for row in part["items"].to_pylist()]
