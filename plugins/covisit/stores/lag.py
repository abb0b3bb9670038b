"""Whether a store is behind Hive, for commands that read it with no warehouse running."""

from covisit.drafts import replacing
from covisit.settings.home import folder, home
from covisit.stores.base import Release

#: Is in the id of a release of `covisit run --local`, which is in no table.
LOCAL = "_local_"


def note_live(database: str, release_id: str | None) -> None:
    """`publish` notes None before it changes anything, and the live release once the views show it."""
    with replacing(folder("live") / database) as draft:
        draft.write_text(release_id or "")


def is_behind(database: str, held: Release | None) -> bool:
    note = home() / "live" / database
    return note.exists() and (held is None or note.read_text() != held.release_id)


def is_local(database: str) -> bool:
    """Whether `covisit run --local` was the last to publish."""
    note = home() / "live" / database
    return note.exists() and LOCAL in note.read_text()
