"""The demo: a synthetic property portal, from its logs to named lists."""

from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from zoneinfo import ZoneInfo

from covisit import config
from covisit.cli.console import progress, results
from covisit.settings.home import folder

_SHOWN = 6


def demo() -> None:
    """Generate a synthetic property portal's logs, run the DAG on them and print some lists."""
    from covisit.cli import dag, lookup, run
    from covisit.demo import portal
    from covisit.warehouse import hive

    settings = config.load(Path(str(files("covisit.demo") / "portal.yaml")))
    day = datetime.now(ZoneInfo(settings.timezone)).date() - timedelta(1)
    progress.print("Generating the synthetic portal")
    statements = portal.generate(folder("portal"), day)
    with dag.ready(settings):
        with hive.connect(settings) as warehouse:
            for statement in statements:
                warehouse.query(statement)
        outcome = dag.run(day=day.isoformat(), reload=True)
        run.remember(settings)
        with hive.connect(settings) as warehouse:
            items, (user,) = warehouse.run("demo_samples.sql", build_id=outcome.build.build_id)
    run.report(outcome)
    store = lookup.open_lists(settings)
    for item in items:
        results.print()
        lookup.print_similar(store, item["item_id"], _SHOWN)
    results.print()
    lookup.print_user(store, user["user_id"], _SHOWN)
    results.print(f"\nNext: `covisit similar {items[0]['item_id']}`, or `covisit up` to see the DAG and the lists.")
