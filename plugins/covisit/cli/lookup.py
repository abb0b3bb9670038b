"""Printing one list, with names."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covisit.cli import configs, options
from covisit.cli.console import print_table, progress, results, safe
from covisit.settings import Settings
from covisit.settings.lists import define
from covisit_spark.errors import CovisitError
from covisit_spark.settings.lists import ALL, PER_GROUP, PER_ITEM, PER_USER, Definition, Grouping, Shape
from covisit_spark.settings.method import Method

if TYPE_CHECKING:
    from covisit.stores import Store
    from covisit_spark.kernels.core.items import Items

List = Annotated[str | None, typer.Option("--list", metavar="NAME", help="Another of the published lists.")]


def similar(
    item: Annotated[str, typer.Argument(help="The item's id.")],
    list_name: List = None,
    config_file: options.Config = None,
    name: options.Name = None,
) -> None:
    """Print an item's similar items, or with --list another list of it, such as bought_together."""
    _look_up(configs.published_settings(config_file, name), PER_ITEM, list_name, item)


def recommend(
    user: Annotated[str | None, typer.Argument(help="The user's id.")] = None,
    items: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="A history in place of a user, oldest first."),
    ] = None,
    list_name: List = None,
    config_file: options.Config = None,
    name: options.Name = None,
) -> None:
    """Print "guess you like" for a user or a basket of items, or with --list a user's other list, such as buy_again."""
    if (user is None) == (items is None):
        raise CovisitError("Give either a USER or --items A,B.")
    settings = configs.published_settings(config_file, name)
    if user is not None:
        _look_up(settings, PER_USER, list_name, user)
    elif list_name not in (None, settings.definitions[1].name):
        raise CovisitError('--items gives only "guess you like". Drop --list, or use `covisit similar ITEM --list`.')
    elif items is not None:
        _print_basket(settings, items)


def chart(
    group: Annotated[str, typer.Argument(help="A value of the list's `by` column, such as a category.")] = ALL,
    list_name: List = None,
    config_file: options.Config = None,
    name: options.Name = None,
) -> None:
    """Print the best sellers, or with --list another chart, such as trending."""
    _look_up(configs.published_settings(config_file, name), PER_GROUP, list_name, group)


def _look_up(settings: Settings, shape: Shape, name: str | None, key: str) -> None:
    """By default, the first list of that shape."""
    store, known = open_lists(settings), {each.name: each for each in settings.possible_definitions}
    # After a rollback, the store may hold a list that the settings no longer have.
    held = {kind: known.get(kind) or define(kind, {}, settings.method) for kind in store.held_lists()}
    chosen = name or next((kind for kind, each in held.items() if each.shape == shape), None)
    if chosen not in held:
        fix = "Build again to get it." if name in known else "docs/lists.md says what each list needs."
        raise CovisitError(f"There is no {f'list {name!r}' if name else 'chart'}, only {', '.join(held)}. {fix}")
    print_list(store, held[chosen], key)


def open_lists(settings: Settings) -> "Store":
    from covisit.embedded import session
    from covisit.stores import lag, open_store

    if settings.serving.store != "sqlite":  # the others are reached through an Airflow connection
        session.choose_airflow()
    store = open_store(settings)
    held = store.release()
    # Another Airflow may publish from any of its workers, so this home's note is no guide to it.
    is_behind = not os.environ.get(session.OWN_AIRFLOW) and lag.is_behind(settings.database, held)
    advice = configs.how_to_catch_up(settings) if is_behind else "Use `covisit run` first."
    if held is None:
        raise CovisitError(f"The serving store has no lists of {settings.database} yet. {advice}")
    if is_behind:
        ahead = "this home's last run" if lag.is_local(settings.database) else "Hive"
        progress.print(f"Warning: the serving store is behind {ahead}, and still has build {held.build_id}. {advice}")
    return store


def print_list(store: "Store", definition: Definition, key: str, most: int | None = None) -> None:
    shape, title = definition.shape, definition.title
    entries = store.get(definition.name, [key]).get(key, [])[:most]
    names = _names(store.get("items", [key, *_mentioned(entries)]))
    if shape == PER_ITEM:
        if not entries and key not in names:
            raise CovisitError(f"There is no item {key!r} in the published lists. Ids are exact: 007 is not 7.")
        title = f"{f'{title}, for' if definition.recipe else 'Similar to'} {key} {names.get(key, '')}".rstrip()
    elif entries or (shape, key) == (PER_GROUP, ALL):
        title = f"{title}, for {key}"
    elif shape == PER_USER:
        last = "have seen all" if definition.hides_seen else "have nothing that it can list"
        raise CovisitError(f"User {key!r} has no list: they have no events in the window, are a bot, or {last}.")
    else:
        raise CovisitError(
            f"{definition.name} has nothing for {key!r}. Give `{ALL}`, "
            f"or a value of the catalogue column that lists.{definition.name}.by names."
        )
    _print_entries(title, definition, entries, names)
    if not entries:
        results.print("No item can be listed beside it." if shape == PER_ITEM else "No item can be listed.")


def _print_basket(settings: Settings, items: str) -> None:
    import csv

    from covisit.stores import lag

    basket = [item for item in next(csv.reader([items], skipinitialspace=True), []) if item]
    (_basket_from_store if lag.is_local(settings.database) else _basket_from_tables)(settings, basket)


def _basket_from_store(settings: Settings, basket: list[str]) -> None:
    from tempfile import TemporaryFile

    import pyarrow as pa

    from covisit.memory import archive
    from covisit.memory.recommender import Recommender
    from covisit.memory.results import explained
    from covisit.stores import pieces
    from covisit.stores.base import MODEL

    store = open_lists(settings)
    if not settings.serving.model:
        raise CovisitError("After `run --local`, --items needs the store's model. Run again with serving.model: true.")
    with TemporaryFile() as file, archive.intact("The store's model", "Run again."):
        pieces.join(lambda keys: store.read_text(MODEL, keys)[1], file)
        model = Recommender.of(archive.read(file))
    _require_known(basket, model.numbers, model.items, model.method)
    entries = pa.table(explained(model.lists(model.read([basket])), model.ids, model.method)).to_pylist()
    _print_guesses(settings, basket, entries, store.get("items", _mentioned(entries)))


def _basket_from_tables(settings: Settings, basket: list[str]) -> None:
    from covisit.embedded import session
    from covisit.memory.histories import read_histories
    from covisit.warehouse import releases
    from covisit.warehouse.spark import on_spark
    from covisit_spark.runtime.stored import read_listing
    from covisit_spark.steps.user_top_n import for_history

    def answer(spark: Any) -> None:
        job = live.build.job(live.figures)
        listing = read_listing(spark, job)
        numbers = {item: number for number, item in enumerate(listing.ids.to_pylist())}
        _require_known(basket, numbers, listing.items, job.method)
        entries = for_history(spark, job, listing, read_histories([basket], numbers, job.event_types, job.prediction))
        listed = job.read(spark, "items", live.build_id)
        rows = listed.where(listed.item_id.isin(_mentioned(entries))).collect()
        _print_guesses(settings, basket, entries, {row.item_id: row.asDict() for row in rows})

    with session.connected(settings):
        live = releases.read_ledger(settings).require_live(settings.database)
        on_spark(settings, answer)


def _require_known(basket: list[str], numbers: dict[str, int], items: "Items", method: Method) -> None:
    import numpy as np

    known = np.array([numbers[item] for item in basket if item in numbers], np.int32)
    if not ((known if method.needs_likeness else items.counted(known)) >= 0).any():
        raise CovisitError(f"None of {', '.join(basket)} has events in the published build. Check the ids.")
    if unknown := list(dict.fromkeys(item for item in basket if item not in numbers)):
        progress.print(f"Not in the published build, and left out: {safe(', '.join(unknown))}")


def _print_guesses(settings: Settings, basket: list[str], entries: Sequence[Any], items: dict[str, Any]) -> None:
    guesses = settings.definitions[1]
    _print_entries(f"{guesses.title}, for {', '.join(basket)}", guesses, entries, _names(items))


def _mentioned(entries: Sequence[dict[str, Any]]) -> list[str]:
    return [item for entry in entries for column, item in entry.items() if column.endswith("_id") and item]


def _names(items: dict[str, Any]) -> dict[str, str]:
    return {item: (record["attributes"] or {}).get("name") or "" for item, record in items.items()}


def _print_entries(title: str, definition: Definition, entries: Sequence[Any], names: dict[str, str]) -> None:
    group = definition.recipe.within if isinstance(definition.recipe, Grouping) else "user"
    headings = {"co_count": f"shared {group}s", "because_id": "because of"}
    extras = [column for column, _ in definition.shape.extras]

    def row(entry: Any) -> list[object]:
        item = entry[definition.shape.listed]
        rest = [(column == "because_id" and names.get(entry[column])) or entry[column] for column in extras]
        score = entry["score"]
        return [entry["rank"], item, names.get(item), f"{score:.4g}" if abs(score) < 9999 else f"{score:.0f}", *rest]

    print_table(title, ("rank", "item", "name", "score", *(headings.get(c, c) for c in extras)), map(row, entries))
