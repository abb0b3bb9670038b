"""Loading a store again from itself, for what no build mends: forgotten users, and an earlier release's attributes."""

import json
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

from covisit.files.earlier_logs import without_customer_details
from covisit.memory import archive
from covisit.memory.earlier_logs import with_safe_items
from covisit.settings import Settings
from covisit.stores import Store, pieces
from covisit.stores.base import MODEL, SHOWN, shown_record
from covisit_spark.runtime.forgotten import NOBODY, Forgotten, redacted

Pairs = Iterator[tuple[str, str]]


def if_earlier(store: Store, settings: Settings) -> None:
    """Take customers' details out of a store that an earlier release loaded."""
    held = store.held()
    if held and SHOWN not in held.kinds:
        reload(store, settings, NOBODY)


def reload(store: Store, settings: Settings, forgotten: Forgotten) -> None:
    """`settings` are those that name the store."""
    held = store.held()
    if held is None:
        return
    records = store.records(held)
    if SHOWN not in held.kinds:  # which every load has written since logs give only safe attributes
        records[SHOWN] = shown_record(settings)
        records["items"] = _safe_items(records["items"], settings)
    if MODEL in held.kinds:
        records[MODEL] = _model(store, forgotten)
    store.reload(held, records, forgotten)


def _safe_items(items: Iterable[tuple[str, str]], settings: Settings) -> Pairs:
    for item, text in items:
        record = json.loads(text)
        record["attributes"] = without_customer_details(record["attributes"], settings)
        yield item, json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def _model(store: Store, forgotten: Forgotten) -> Pairs:
    """Its settings may name a user, in a pin or in `ignore_users`."""
    with TemporaryFile() as file, archive.intact("The store's model", "Publish again, and then repeat the command."):
        pieces.join(lambda keys: store.read_text(MODEL, keys)[1], file)
        parts = with_safe_items(archive.read(file))
    parts["settings"] = redacted(parts["settings"], forgotten.__contains__)
    with TemporaryFile() as file:
        archive.write(parts, file)
        yield from pieces.cut(file)
