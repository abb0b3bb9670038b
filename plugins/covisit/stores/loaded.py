"""The home's notes of the stores that it has loaded, so that an erasure finds one that no setting names any more."""

import hashlib
import json
import os
from pathlib import Path

from covisit.drafts import replacing
from covisit.settings import Serving, Settings
from covisit.settings.home import folder, home


def place_of(settings: Settings) -> str:
    """A text that identifies the store, and is the same for all settings that name it."""
    serving = settings.serving
    if serving.store == "sqlite":
        return os.path.realpath(serving.path or home() / "serving" / f"{settings.database}.sqlite")
    conn_id = serving.conn_id or f"covisit_{serving.store}"
    return f"{serving.store} {conn_id} {settings.database}"


def note(settings: Settings) -> None:
    """Note that the settings' store is loaded. Call it before the load, which may be killed just after its switch."""
    with replacing(_file(settings)) as draft:
        draft.write_text(json.dumps({"database": settings.database, "serving": vars(settings.serving)}))


def is_noted(settings: Settings) -> bool:
    return _file(settings).exists()


def notes(database: str) -> dict[Path, Serving]:
    """The stores that this database was the last to be loaded into, by the file that notes each."""
    stores = {}
    for file in sorted(folder("stores").glob("*.json")):
        values = json.loads(file.read_bytes())
        if values["database"] == database:
            stores[file] = Serving(**values["serving"])
    return stores


def _file(settings: Settings) -> Path:
    name = hashlib.sha256(os.fsencode(place_of(settings))).hexdigest()[:16]
    return folder("stores") / f"{settings.serving.store}-{name}.json"
