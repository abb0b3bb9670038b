"""The folder that holds all local state."""

import logging
import os
import re
import stat
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from covisit.settings.formats import require_known_format
from covisit_spark.errors import CovisitError

#: The layout of the folder itself. steps/upgrade.py has the step that leads to each.
LATEST_FORMAT = 3
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
#: Says what a process is waiting for, or has changed unasked. Commands print it, and tasks log it.
waits = logging.getLogger("covisit.waits")


def home() -> Path:
    path = Path(os.environ.get("COVISIT_HOME") or "~/.covisit").expanduser().resolve()
    require_known_format(version(path), LATEST_FORMAT, f"The home {path}")
    return path


def version(root: Path) -> int:
    """A home without the file `format` has the first."""
    marker = root / "format"
    return int(marker.read_text()) if marker.is_file() else 1


def require_usable() -> None:
    """Refuse a home whose path Airflow or Hadoop would rewrite, or that Derby could not open a second time."""
    path = str(home())
    if found := re.search(r"\$[\w{]|[:\x00-\x1f\ud800-\udfff]", path):
        raise CovisitError(
            f"The home {path} has {found[0][0]!r} in its path, which the warehouse and Airflow cannot use. "
            "Set COVISIT_HOME to another folder."
        )


def folder(name: str) -> Path:
    """A folder of the home, made if need be. The home is kept private: it holds logs of users and secrets."""
    root = home()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(parents=True, exist_ok=True)
    if not _make_private(root):
        _make_private(root / Path(name).parts[0], quietly=True)
    return root / name


def _make_private(path: Path, quietly: bool = False) -> bool:
    """Whether it now is. One that is meant for everyone, as /tmp is, or that we may not change, stays as it is."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if not mode & _OTHERS:
        return True
    if mode & stat.S_ISVTX:
        return False
    try:
        path.chmod(mode & ~_OTHERS)
    except OSError:
        return False
    if not quietly:
        waits.info("Closed %s to other users, since it holds users' events and passwords", path)
    return True


def locked(name: str, holder: str = "another run") -> AbstractContextManager[object]:
    """Waits until no other process of this home holds the lock."""
    return acquire(folder("locks") / name, holder)


def acquire(file: Path, holder: str) -> AbstractContextManager[object]:
    """Take a lock, and say so if that means waiting. It is freed however its holder ends."""
    lock = FileLock(file)
    try:
        return lock.acquire(timeout=1)
    except Timeout:
        waits.info("Waiting for %s, which holds %s", holder, file)
        return lock.acquire()
