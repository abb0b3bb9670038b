"""How rows read on this machine reach Spark: as Parquet, since rows in a query plan soon fill the driver's heap."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from covisit.settings.home import folder

_LOCK = "in-use"


@contextmanager
def staging() -> Iterator[Path]:
    """A folder for such files, which can be read until the block ends."""
    with tempfile.TemporaryDirectory(dir=folder("staging")) as path, FileLock(Path(path, _LOCK)):
        yield Path(path)


def clear_abandoned() -> int:
    """Delete the files of tasks that were killed, and count them."""
    count = 0
    for path in folder("staging").iterdir():
        if files := [file for file in path.rglob("*") if file.is_file() and file.name != _LOCK]:
            with suppress(Timeout, FileNotFoundError), FileLock(path / _LOCK, timeout=0):
                shutil.rmtree(path)
                count += len(files)
    return count
