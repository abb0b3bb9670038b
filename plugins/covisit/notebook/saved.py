"""A model's file: its recommender, which is all that was learnt, and the events and catalogue that it came from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOBase
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from covisit.drafts import replacing
from covisit.memory import archive
from covisit.memory.events import Events
from covisit.memory.recommender import Recommender
from covisit_spark.errors import CovisitError

#: A path, or a file that is open for bytes.
Place = str | os.PathLike[str] | IO[bytes]
_CELLS = ("users", "items", "times", "weights")


@contextmanager
def writing(place: Place) -> Iterator[IO[bytes]]:
    """A path gets all of the file or none. A file object is left open."""
    if not isinstance(place, str | os.PathLike):
        stream, whole = _binary(place, "write"), BytesIO()
        yield whole  # a zip is written with seeks, which a stream cannot do
        stream.write(whole.getbuffer())
        return
    path = Path(place).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise CovisitError(f"Cannot save the model as {path}. Give a file's name, in a folder that exists.")
    with replacing(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def _reading(place: Place) -> Iterator[IO[bytes]]:
    if not isinstance(place, str | os.PathLike):
        yield BytesIO(_binary(place, "read").read())  # a zip is read from its end, which a stream cannot be
        return
    path = Path(place).expanduser()
    try:
        file = path.open("rb")
    except OSError as error:
        raise CovisitError(f"Cannot read the model {path}: {error.strerror}. `model.save(PATH)` writes one.") from None
    with file:
        yield file


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if isinstance(file, TextIOBase) or not hasattr(file, method):
        raise CovisitError(f"Give a path, or a file that is open in the mode '{method[0]}b'.")
    return file


def write(file: IO[bytes], recommender: Recommender, events: Events, catalogue: pa.Table | None) -> None:
    parts = recommender.parts() | {f"events/{name}": getattr(events, name) for name in (*_CELLS, "columns", "dropped")}
    parts |= {f"events/{name}": pa.table({"id": getattr(events, name)}) for name in ("user_ids", "item_ids")}
    parts |= {"events/details": pa.table(dict(events.details)), "catalogue": catalogue}
    archive.write(parts, file)


def read(place: Place) -> tuple[Recommender, Events, pa.Table | None]:
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else "The file"
    with _reading(place) as file, archive.intact(name, "Copy it again, or fit the model and save it again."):
        parts = archive.read(file)
        user_ids, item_ids = (parts[f"events/{name}"]["id"].combine_chunks() for name in ("user_ids", "item_ids"))
        users, items, times, weights = (parts[f"events/{name}"] for name in _CELLS)
        details = dict(zip(parts["events/details"].column_names, parts["events/details"].columns, strict=True))
        events = Events(
            users, items, user_ids, item_ids, times, weights, details, parts["events/columns"], parts["events/dropped"]
        )
        is_known = (users >= -1) & (users < len(user_ids)) & (items >= 0) & (items < len(item_ids))
        if not np.all(is_known):
            raise ValueError("its events name ids that it lacks")
        return Recommender.of(parts), events, parts["catalogue"]
