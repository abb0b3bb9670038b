"""Compiled templates, kept between commands. Compiling them would take a tenth of a small local build."""

from contextlib import suppress

import jinja2


class _Cache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # a full disk costs only the next command's time
            super().dump_bytecode(bucket)


def template_cache(name: str) -> jinja2.BytecodeCache | None:
    """One for each environment, in Jinja's private folder among the temporary files. None if there is no such place."""
    with suppress(OSError, RuntimeError):
        return _Cache(pattern=f"covisit-{name}-%s.cache")
    return None
