"""The folder that holds all local state."""

import os
from pathlib import Path

from filelock import BaseFileLock, FileLock

from covisit.settings.formats import Format

#: The layout of the folder itself. A home without the file `format` has the first.
_FORMAT = Format[None]({})


def home() -> Path:
    path = Path(os.environ.get("COVISIT_HOME") or "~/.covisit").expanduser().resolve()
    if (marker := path / "format").is_file():
        _FORMAT.pending(int(marker.read_text()), f"The home {path}")
    return path


def folder(name: str) -> Path:
    """A folder of the home, made if need be. A new home is private: it holds logs of users and secrets."""
    root = home()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(parents=True, exist_ok=True)
    return root / name


def locked(name: str) -> BaseFileLock:
    """Waits until no other process of this home holds the lock. It is freed however its holder ends."""
    return FileLock(folder("locks") / name)
