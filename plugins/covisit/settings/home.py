"""The folder that holds all local state."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("COVISIT_HOME") or "~/.covisit").expanduser().resolve()


def folder(name: str) -> Path:
    """A folder of the home, made if need be. A new home is private: it holds logs of users and secrets."""
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    (home() / name).mkdir(parents=True, exist_ok=True)
    return home() / name


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Wait until no other process of this home holds the lock. It is freed however its holder ends."""
    with (folder("locks") / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
