"""The demos: a synthetic property portal or shop, from its logs to named lists."""

from typing import Annotated

import typer

from covisit.cli.console import progress, results
from covisit.embedded import demo_logs
from covisit.settings.home import folder

_SHOWN = 6


def demo(
    site: Annotated[demo_logs.Demo, typer.Argument(help="What to generate.")] = "portal",
    local: Annotated[bool, typer.Option("--local", help="Build in this process, with no Java.")] = False,
) -> None:
    """Generate a synthetic property portal's or shop's logs, run the DAG on them and print some lists."""
    from covisit.cli import lookup, runner, summary
    from covisit.demo import shop

    settings = demo_logs.settings(site, from_files=local)
    progress.print(f"The synthetic {site}'s logs go to {folder(site)}")
    with runner.ready(settings, local) as pipeline:
        outcome = pipeline.build(demo_logs.yesterday(settings), reload=True)
        summary.print_outcome(outcome, pipeline.warehouse)
        if site == "shop":
            shown = [(each, shop.SHOWN[each.shape.key]) for each in settings.definitions]
        else:
            items, (user,) = pipeline.warehouse.run("demo_samples.sql", build_id=outcome.build.build_id)
            similar, guesses, *_ = settings.definitions
            shown = [*((similar, item["item_id"]) for item in items), (guesses, user["user_id"])]
    store = lookup.open_lists(settings)
    for definition, key in shown:
        results.print()
        lookup.print_list(store, definition, key, _SHOWN)
    results.print(f"\nNext: `covisit similar {shown[0][1]}`, or `covisit up` to see the DAG and the lists.")
