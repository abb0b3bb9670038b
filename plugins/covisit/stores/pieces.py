"""Storing a file as numbered chunks, so that any store can hold it and switch it together with the lists."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO

_CHUNK_BYTES = 24_000
_CHUNKS_PER_READ = 100
#: The key of the record that says how many chunks there are.
_COUNT_KEY = "count"


def cut(file: IO[bytes]) -> Iterator[tuple[str, str]]:
    """The file as records of a key and JSON text: each chunk in base64 under its number, and then their count."""
    file.seek(0)
    count = 0
    while chunk := file.read(_CHUNK_BYTES):
        yield str(count), f'"{b64encode(chunk).decode()}"'
        count += 1
    yield _COUNT_KEY, str(count)


def join(read: Callable[[Sequence[str]], Mapping[str, str]], file: IO[bytes]) -> None:
    """Write the chunks back into `file`, and rewind it. `read` gives records by key.

    A missing chunk is not reported here. It leaves the file damaged.
    """
    count = json.loads(read([_COUNT_KEY]).get(_COUNT_KEY, "0"))
    for first in range(0, count, _CHUNKS_PER_READ):
        keys = [str(number) for number in range(first, min(first + _CHUNKS_PER_READ, count))]
        records = read(keys)
        for key in keys:
            without_quotes = records.get(key, "")[1:-1]
            file.write(b64decode(without_quotes))
    file.seek(0)
