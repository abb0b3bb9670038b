"""A model's file: its recommender, which is all that was learnt, and the events and catalogue that it came from."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from covisit.drafts import replacing
from covisit.memory import archive
from covisit.memory.events import Events
from covisit.memory.recommender import Recommender
from covisit_spark.errors import CovisitError

_CELLS = ("users", "items", "times", "weights")


def write(path: Path, recommender: Recommender, events: Events, catalogue: pa.Table | None) -> None:
    """All of the file or none."""
    parts = recommender.parts() | {f"events/{name}": getattr(events, name) for name in (*_CELLS, "columns", "dropped")}
    parts |= {f"events/{name}": pa.table({"id": getattr(events, name)}) for name in ("user_ids", "item_ids")}
    parts |= {"events/details": pa.table(dict(events.details)), "catalogue": catalogue}
    with replacing(path) as draft, draft.open("wb") as file:
        archive.write(parts, file)


def read(path: Path) -> tuple[Recommender, Events, pa.Table | None]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise CovisitError(f"Cannot read the model {path}: {error.strerror}. `model.save(PATH)` writes one.") from None
    with file, archive.intact(str(path), "Copy it again, or fit the model and save it again."):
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
