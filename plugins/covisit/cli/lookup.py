"""Printing one list, with names."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covisit.cli import configs, options
from covisit.cli.console import print_table, progress, results, safe
from covisit.settings import Settings
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.stores import Store


def similar(
    item: Annotated[str, typer.Argument(help="The item's id.")],
    config_file: options.Config = None,
    name: options.Name = None,
) -> None:
    """Print an item's similar items, from the serving store."""
    print_similar(open_lists(configs.published_settings(config_file, name)), item)


def recommend(
    user: Annotated[str | None, typer.Argument(help="The user's id.")] = None,
    items: Annotated[
        str | None, typer.Option(metavar="A,B", help="A basket in place of a user. This needs the warehouse.")
    ] = None,
    config_file: options.Config = None,
    name: options.Name = None,
) -> None:
    """Print "guess you like" for a user, or for a basket of items."""
    if (user is None) == (items is None):
        raise CovisitError("Give either a USER or --items A,B.")
    settings = configs.published_settings(config_file, name)
    if user is not None:
        print_user(open_lists(settings), user)
    elif items is not None:
        _print_basket(settings, items)


def open_lists(settings: Settings) -> "Store":
    from covisit.stores import open_store

    if settings.serving.store != "sqlite":  # the others are reached through an Airflow connection
        from covisit.embedded.session import choose_airflow

        choose_airflow()
    store = open_store(settings)
    if store.release() is None:
        raise CovisitError(f"The serving store has no lists of {settings.database} yet. Use `covisit run` first.")
    return store


def print_similar(store: "Store", item: str, most: int | None = None) -> None:
    entries = store.get("similar_items", [item]).get(item, [])[:most]
    names = _names(store.get("items", [item, *(entry["similar_id"] for entry in entries)]))
    if not entries and item not in names:
        raise CovisitError(f"There is no item {item!r} in the published lists. Ids are exact: 007 is not 7.")
    rows = [
        (e["rank"], e["similar_id"], names.get(e["similar_id"]), f"{e['score']:.4g}", e["source"], e["co_count"])
        for e in entries
    ]
    title = f"Similar to {item} {names.get(item, '')}".rstrip()
    print_table(title, ("rank", "item", "name", "score", "source", "shared users"), rows)
    if not entries:
        results.print("No item can be listed beside it.")


def print_user(store: "Store", user: str, most: int | None = None) -> None:
    entries = store.get("user_recommendations", [user]).get(user)
    if entries is None:
        raise CovisitError(
            f"User {user!r} has no list: they have no events in the window, are a bot, or have seen all."
        )
    entries = entries[:most]
    _print_guesses(f"Guess you like, for {user}", entries, _names(store.get("items", _mentioned(entries))))


def _print_basket(settings: Settings, items: str) -> None:
    import csv

    from covisit.embedded import session
    from covisit.warehouse import releases
    from covisit.warehouse.spark import on_spark
    from covisit_spark.steps.user_top_n import for_basket

    basket = [item for item in next(csv.reader([items], skipinitialspace=True), []) if item]

    def answer(spark: Any) -> None:
        job = live.build.job(live.figures)
        entries, unknown = for_basket(spark, job, basket)
        if unknown:
            progress.print(f"Not in the published build, and left out: {safe(', '.join(unknown))}")
        listed = job.read(spark, "items", live.build_id)
        rows = listed.where(listed.item_id.isin(_mentioned(entries))).collect()
        names = _names({row.item_id: row.asDict() for row in rows})
        _print_guesses(f"Guess you like, for {', '.join(basket)}", entries, names)

    with session.connected(settings):
        live = releases.read_ledger(settings).require_live(settings.database)
        on_spark(settings, answer)


def _mentioned(entries: Sequence[dict[str, Any]]) -> list[str]:
    return [item for entry in entries for item in (entry["item_id"], entry["because_id"]) if item is not None]


def _names(items: dict[str, Any]) -> dict[str, str]:
    return {item: (record["attributes"] or {}).get("name") or "" for item, record in items.items()}


def _print_guesses(title: str, entries: Sequence[dict[str, Any]], names: dict[str, str]) -> None:
    because = [names.get(e["because_id"]) or e["because_id"] for e in entries]
    rows = [
        (e["rank"], e["item_id"], names.get(e["item_id"]), f"{e['score']:.4g}", e["source"], reason)
        for e, reason in zip(entries, because, strict=True)
    ]
    print_table(title, ("rank", "item", "name", "score", "source", "because of"), rows)
