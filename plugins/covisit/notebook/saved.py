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
PathOrFile = str | os.PathLike[str] | IO[bytes]
_EVENT_ARRAYS = ("users", "items", "times", "weights")


@contextmanager
def writing(target: PathOrFile) -> Iterator[IO[bytes]]:
    """A path gets all of the file or none. A file object is left open."""
    if not isinstance(target, str | os.PathLike):
        stream = _require_binary(target, "write")
        whole = BytesIO()
        yield whole  # a zip is written with seeks, which a stream cannot do
        stream.write(whole.getbuffer())
        return
    path = Path(target).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise CovisitError(f"Cannot save the model as {path}. Give a file's name, in a folder that exists.")
    with replacing(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def _reading(target: PathOrFile) -> Iterator[IO[bytes]]:
    if not isinstance(target, str | os.PathLike):
        yield BytesIO(_require_binary(target, "read").read())  # a zip is read from its end, which a stream cannot be
        return
    path = Path(target).expanduser()
    try:
        file = path.open("rb")
    except OSError as error:
        raise CovisitError(f"Cannot read the model {path}: {error.strerror}. `model.save(PATH)` writes one.") from None
    with file:
        yield file


def _require_binary(file: IO[bytes], method: str) -> IO[bytes]:
    if isinstance(file, TextIOBase) or not hasattr(file, method):
        raise CovisitError(f"Give a path, or a file that is open in the mode '{method[0]}b'.")
    return file


def write(file: IO[bytes], recommender: Recommender, events: Events, catalogue: pa.Table | None) -> None:
    parts = recommender.parts()
    for name in (*_EVENT_ARRAYS, "columns", "dropped"):
        parts[f"events/{name}"] = getattr(events, name)
    parts["events/user_ids"] = pa.table({"id": events.user_ids})
    parts["events/item_ids"] = pa.table({"id": events.item_ids})
    parts["events/details"] = pa.table(dict(events.details))
    parts["catalogue"] = catalogue
    archive.write(parts, file)


def read(target: PathOrFile) -> tuple[Recommender, Events, pa.Table | None]:
    """Give the recommender, the events and the catalogue that `write` saved."""
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else "The file"
    with _reading(target) as file, archive.intact(name, "Copy it again, or fit the model and save it again."):
        parts = archive.read(file)
        events = _events_from(parts)
        return Recommender.of(parts), events, parts["catalogue"]


def _events_from(parts: archive.Parts) -> Events:
    details = parts["events/details"]
    events = Events(
        user_ids=parts["events/user_ids"]["id"].combine_chunks(),
        item_ids=parts["events/item_ids"]["id"].combine_chunks(),
        **{name: parts[f"events/{name}"] for name in _EVENT_ARRAYS},
        details=dict(zip(details.column_names, details.columns, strict=True)),
        columns=parts["events/columns"],
        dropped=parts["events/dropped"],
    )
    has_user = (events.users >= -1) & (events.users < len(events.user_ids))  # −1 is a guest
    has_item = (events.items >= 0) & (events.items < len(events.item_ids))
    if not np.all(has_user & has_item):
        raise ValueError("its events name ids that it lacks")
    return events
