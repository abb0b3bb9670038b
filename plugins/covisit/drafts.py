"""Writing all of a file or none: a draft is written beside it, and then takes its place.

A draft may hold users' ids. It lies in a private folder that its writer keeps locked, so the next write can tell the
drafts of a process that was killed from those of one that is still writing, and clears them.
"""

import errno
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from covisit_spark.errors import CovisitError
from covisit_spark.runtime.file_access import copy_access

_FILE_PREFIX = ".covisit-"
_SET_PREFIX = ".covisit-set-"
_LOCK = ".in-use"
_DRAFT = "draft"
#: As `TemporaryDirectory` names them.
_FOLDER = re.compile(r"\.covisit-(?P<set>set-)?[a-z0-9_]{8}")
#: A writer locks its folder before it puts anything there. One that is empty for this long has no writer.
_EMPTY_SECONDS = 60


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the path's place once it is whole, with the mode and group of the file that was there."""
    with _locked_folder(path.parent, path, _FILE_PREFIX) as folder:
        yield folder / _DRAFT
        _finish(folder / _DRAFT, path)
        (folder / _DRAFT).replace(path)


@contextmanager
def replacing_together(folder: Path, stale: Iterable[str]) -> Iterator[Path]:
    """A folder for drafts. Once all are whole they take the place of their namesakes, and the `stale` files go."""
    with _locked_folder(folder, folder, _SET_PREFIX) as old, ExitStack() as undo:
        new = old / ".new"
        new.mkdir()
        yield new
        names = sorted(file.name for file in new.iterdir())
        for name in names:
            _finish(new / name, folder / name)
        # All out before any goes in, so that even a kill leaves no two sets side by side.
        moves_out = [(folder / name, old / name) for name in sorted({*names, *stale}) if (folder / name).is_file()]
        moves_in = [(new / name, folder / name) for name in names]
        for source, target in moves_out + moves_in:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """An empty folder, to be filled and then renamed. If it is still there when the block ends, it is deleted."""
    with _locked_folder(parent, parent, _FILE_PREFIX) as folder:
        (folder / _DRAFT).mkdir()
        yield folder / _DRAFT


def clear_abandoned(parent: Path) -> None:
    """Delete the drafts in a folder whose writers are gone."""
    for folder in parent.glob(f"{_FILE_PREFIX}*"):
        with suppress(OSError):  # it is locked, another user's, or gone already
            if _may_be_abandoned(folder):
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder)


def _may_be_abandoned(folder: Path) -> bool:
    """Whether it is a draft folder that has contents, or has long been empty. Only its lock can tell the rest."""
    named = _FOLDER.fullmatch(folder.name)
    if not named or folder.is_symlink():
        return False
    held = {file.name for file in folder.iterdir()} - {_LOCK}
    if not held:
        return time.time() - folder.stat().st_mtime > _EMPTY_SECONDS
    return bool(named["set"]) or _DRAFT in held


def _finish(draft: Path, path: Path) -> None:
    """Put the draft on the disk, and open it to nobody whom the file that it replaces keeps out."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    copy_access(path, draft)


@contextmanager
def _locked_folder(parent: Path, path: Path, prefix: str) -> Iterator[Path]:
    """A temporary folder on the way to writing `path`, which is what errors name."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        clear_abandoned(parent)
        # Once it is unlocked, another writer may be clearing the folder too.
        with (
            TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder,
            FileLock(Path(folder, _LOCK)),
        ):
            yield Path(folder).absolute()
    except ConnectionError:  # the fault of whatever gives the rows
        raise
    except OSError as error:
        # An OSError, since a retry may well find room on the disk.
        if error.errno == errno.ENOSPC or "No space left" in str(error):
            raise OSError(errno.ENOSPC, f"No space left to write {path}") from None
        raise CovisitError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
