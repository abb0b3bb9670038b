"""Replacing a local file without changing who may read it."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ACL = "system.posix_acl_access"


@contextmanager
def with_access_of(original: Path, draft: Path) -> Iterator[None]:
    """Write `draft` within this. It is private meanwhile, and ends with the original's owner, group, mode and ACL."""
    try:
        found = original.stat()
    except FileNotFoundError:
        found = None
    if found is None:
        yield
        return
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    yield
    with suppress(OSError):  # only root may give a file away
        os.chown(draft, found.st_uid, -1)
    with suppress(OSError):  # others may choose only among their own groups
        os.chown(draft, -1, found.st_gid)
    with suppress(OSError, AttributeError):  # it has none, or this is not Linux
        os.setxattr(draft, _ACL, os.getxattr(original, _ACL))
    mode = stat.S_IMODE(found.st_mode)
    if draft.stat().st_gid != found.st_gid:  # one group's rights must not pass to another
        mode &= ~stat.S_IRWXG
    draft.chmod(mode)
