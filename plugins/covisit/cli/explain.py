"""Saying why an item is, or is not, in another's list."""

from typing import TYPE_CHECKING, Annotated

import typer

from covisit.cli import configs, options, warehouses
from covisit.cli.console import print_table, results, safe
from covisit.explain.facts import grouping_of
from covisit.pipeline import waiting_steps
from covisit.text import label
from covisit.warehouse.build_log import BuildLog
from covisit_spark.settings.lists import Definition

if TYPE_CHECKING:
    from covisit.explain.verdict import Verdict


def explain(
    item: Annotated[str, typer.Argument(metavar="A", help="Whose list it is: an item, a chart's group or a user.")],
    other: Annotated[str, typer.Argument(metavar="B", help="The id of the item that is in it, or missing from it.")],
    config_file: options.Config = None,
    name: options.Name = None,
    list_name: Annotated[str | None, typer.Option("--list", help="Which list. By default, similar_items.")] = None,
    local: options.Local = None,
) -> None:
    """Say why B is, or is not, in A's published list."""
    settings = configs.published_settings(config_file, name)
    with warehouses.opened(settings, local) as warehouse:
        from covisit.explain.answer import answer
        from covisit.explain.reader import ReleaseReader

        live = BuildLog.open(warehouse).require_live(settings.database)
        waiting_steps.complete(warehouse, live)
        release = ReleaseReader(warehouse, live)
        definition = release.definition(list_name)
        found = answer(release, definition, item, other)
    results.print(safe(found.headline), style="bold")
    for reason in found.reasons:
        results.print(safe(f"  {reason.rule}: {reason.text}"))
    if found.shared is not None:
        _print_evidence(found, live.ds, definition)


def _print_evidence(found: "Verdict", day: str, definition: Definition) -> None:
    unit = grouping_of(definition).within
    counts = [
        (f"{unit}s of {label(found.item.id, 40)}", f"{found.item.origins:,}"),
        (f"{unit}s of {label(found.other.id, 40)}", f"{found.other.users:,}"),
    ]
    counts.append((f"shared {unit}s", f"{found.shared:,}"))
    if found.expected is not None:
        counts.append(("expected by chance", f"{found.expected:,.6f}"))
    if found.expected:
        counts.append(("sim (shared / expected)", f"{(found.shared or 0) / found.expected:,.6f}"))
    for measure, score in found.scores.items():
        title = f"{measure} (ranks the lists)" if measure == definition.method.measure else measure
        counts.append((title, f"{score:,.6f}"))
    results.print()
    print_table(f"In the build of {day}", ("figure", "value"), counts)
