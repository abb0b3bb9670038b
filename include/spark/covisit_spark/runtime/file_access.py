"""Replacing a local file without changing who may read it."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ACL = "system.posix_acl_access"


@contextmanager
def with_access_of(original: Path, draft: Path) -> Iterator[None]:
    """Write `draft` within this. Where there is an original, the draft is private meanwhile, and ends as that is."""
    if original.is_file():
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
    yield
    copy_access(original, draft)


def copy_access(original: Path, draft: Path) -> None:
    """Give the draft the original's owner, group, mode and ACL, if there is an original."""
    if not original.is_file():
        return
    found = original.stat()
    with suppress(OSError):  # only root may give a file away
        os.chown(draft, found.st_uid, -1)
    with suppress(OSError):  # others may choose only among their own groups
        os.chown(draft, -1, found.st_gid)
    with suppress(OSError, AttributeError):  # it has none, or this is not Linux
        os.setxattr(draft, _ACL, os.getxattr(original, _ACL))
    mode = stat.S_IMODE(found.st_mode)
    if draft.stat().st_gid != found.st_gid:  # one group's rights must not pass to another
        mode &= ~stat.S_IRWXG
    with suppress(OSError):  # some mounts have no modes
        draft.chmod(mode)
