"""The public views, which name the builds that they show."""

from covisit.settings import Settings
from covisit.warehouse.hive import Hive, render
from covisit.warehouse.ledger import Entry, Ledger

LISTS = ("similar_items", "user_recommendations")
HISTORY = ("similar_items_history", "user_recommendations_history")
STEPS = ("basic", "fu", "fi", "co_count", "iteminfo", "userinfo", "sim", "jaccard", "item_vectors")
#: Items come first, so that a reader of the new lists finds their names.
SWITCHED = ("items", *LISTS, *HISTORY, *STEPS)


def select(view: str, settings: Settings, release: Entry | None, history: list[Entry] | None = None) -> str:
    """The query behind a view, for any release."""
    return render(f"views/{view}.sql", settings, release=release, history=history)[0]


def switch(hive: Hive, ledger: Ledger, views: tuple[str, ...] = SWITCHED) -> None:
    """Point the views at what the log says. ALTER VIEW is atomic, where CREATE OR REPLACE leaves a gap."""
    if ledger.live is None:
        return
    existing = hive.tables()
    for view in views:
        query = select(view, hive.settings, ledger.live, ledger.history)
        hive.query(f"{'ALTER' if view in existing else 'CREATE'} VIEW {hive.db}.{view} AS\n{query}")
