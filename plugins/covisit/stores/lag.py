"""Whether a store is behind the warehouse, for commands that read it with no warehouse running."""

from covisit.drafts import replacing
from covisit.settings.home import folder, home
from covisit.stores.base import Release


def note_live(database: str, release_id: str | None) -> None:
    """`publish` notes None before it changes anything, and the live release once the views show it."""
    with replacing(folder("live") / database) as draft:
        draft.write_text(release_id or "")


def noted_live(database: str) -> str | None:
    """The id of the live release. It is empty while one is being published, and None before the first."""
    note = home() / "live" / database
    return note.read_text() if note.exists() else None


def is_behind(database: str, held: Release | None) -> bool:
    live = noted_live(database)
    return live is not None and (held is None or live != held.release_id)
