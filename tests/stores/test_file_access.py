"""A file that is rewritten can be read by those who could read it before, and by no others."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from covisit_spark.runtime.table_files import rewrite


def test_a_rewritten_table_file_keeps_its_mode_owner_and_group(tmp_path):
    file = tmp_path / "part"
    pq.write_table(pa.table({"user_id": ["a", "b"]}), file)
    owners = (1234, 4321) if os.geteuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(file, *owners)
    file.chmod(0o640)
    rewrite(fs.LocalFileSystem(), str(file), lambda batch: batch.slice(1))
    assert pq.read_table(file)["user_id"].to_pylist() == ["b"]
    assert (file.stat().st_mode & 0o777, file.stat().st_uid, file.stat().st_gid) == (0o640, *owners)
