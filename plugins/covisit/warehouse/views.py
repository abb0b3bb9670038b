"""The public views, which name the builds that they show."""

from covisit.settings import Settings
from covisit.warehouse import hive
from covisit.warehouse.ledger import Entry, Ledger

STEPS = ("basic", "fu", "fi", "co_count", "iteminfo", "userinfo", "sim", "jaccard", "item_vectors")
HISTORY = "_history"


def queries(settings: Settings, release: Entry | None, ledger: Ledger) -> dict[str, str]:
    """The query behind each view, as it is while `release` is live. With none, there is only `builds`."""

    def select(file: str, **values: object) -> str:
        return hive.render(f"views/{file}.sql", settings, release=release, **values)[0]

    if release is None:
        return {"builds": select("builds")}
    found = {"items": select("items")}  # first, so that a reader of the new lists finds their names
    lists = release.build.settings.definitions
    found |= {each.name: select("list", list=each, releases=[release]) for each in lists}
    for each in lists:
        days = [day for day in ledger.history if each.name in day.figures.rows]
        found[each.name + HISTORY] = select("list", list=each, releases=days)
    return found | {name: select(name) for name in (*STEPS, "builds")}


def switch(session: hive.Hive, ledger: Ledger, ending: str = "") -> None:
    """Point the views with this ending at what the log says. ALTER VIEW is atomic, where a REPLACE leaves a gap."""
    if ledger.live is None:
        return
    existing, wanted = session.tables(), queries(session.settings, ledger.live, ledger)
    for view, query in wanted.items():
        if view.endswith(ending) and view != "builds":  # which names no build
            session.query(
                f"{'ALTER' if view in existing else 'CREATE'} VIEW {session.db}.{hive.name(view)} AS\n{query}"
            )
    # A list that only other releases have.
    others = {name + suffix for entry in ledger.entries for name in entry.figures.rows for suffix in ("", HISTORY)}
    for view in sorted(others & existing - set(wanted)):
        session.query(f"DROP VIEW IF EXISTS {session.db}.{hive.name(view)}")
