"""`covisit evaluate` and `covisit tune`."""

import json
import os
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from covisit.cli import console
from covisit.cli.options import Config, with_inputs
from covisit.settings import Settings
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.accuracy.evaluate import Report
    from covisit.accuracy.metrics import Estimate
    from covisit.accuracy.trials import Trial

Share = Annotated[float, typer.Option(min=0.01, max=0.9, help="The share of the events to hold out.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the random split and the samples.")]


@with_inputs
def evaluate(
    settings: Settings,
    test: Annotated[Path | None, typer.Option(help="Test on this file, and learn from all of INPUT.")] = None,
    lists: Annotated[
        Path | None, typer.Option(help="Score these user_recommendations, built from INPUT. Needs --test.")
    ] = None,
    share: Share = 0.2,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Measure the lists on held-out events, beside the most popular items."""
    from covisit.accuracy.evaluate import evaluate as measure
    from covisit.accuracy.inputs import load_catalogue, load_events, load_lists, load_split
    from covisit.accuracy.split import hold_out

    if lists and not test:
        raise CovisitError("--lists needs --test: the lists have seen all of INPUT, so none of it can be held out.")
    with console.progress.status("Building and scoring the lists"):
        exported = load_lists(lists) if lists else None
        if test:
            split = load_split(settings, replace(settings.sources[0], name="test", path=str(test), format=None))
        else:
            split = hold_out(load_events(settings), share, seed)
        report = measure(split, load_catalogue(settings), settings, seed, exported)
    if as_json:
        typer.echo(json.dumps(report.as_json(), indent=2))
    else:
        _print_report(report)


@with_inputs
def tune(
    settings: Settings,
    out: Annotated[Path, typer.Option(help="The YAML file to write, for `covisit run --config`.")],
    minutes: Annotated[float, typer.Option(min=0, help="The most time to spend.")] = 10,
    share: Share = 0.2,
    seed: Seed = 0,
    config_file: Config = None,
) -> None:
    """Find the measure and settings that best predict a held-out part of INPUT, and write them."""
    from covisit.accuracy.inputs import load_catalogue, load_events
    from covisit.accuracy.tune import tune as search

    deadline = monotonic() + 60 * minutes
    _check_out(out, [config_file, *(Path(at.path) for at in (*settings.sources, settings.catalogue) if at and at.path)])
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console.progress, transient=True) as progress:
        task = progress.add_task("Reading the events")

        def show(trial: "Trial", best: "Trial") -> None:
            figure = f"Recall@{settings.top_n} {best.recall.mean():.4f}"
            progress.update(task, description=f"of at most {minutes:g} minutes. Best so far: {figure}")
            if trial is best:
                progress.console.print(f"{figure}  {_describe(best)}")

        events, items = load_events(settings), load_catalogue(settings)
        tuned = search(events, items, settings, deadline - monotonic(), share, seed, show)
    out.write_text(tuned.as_yaml(), encoding="utf-8")
    typer.echo(
        f"{'Converged' if tuned.converged else 'Out of time'} after {tuned.trials} trials on {tuned.users:,} users"
        f"{' of a sample of the log' if tuned.sampled else ''}, split {tuned.split}.\n"
        f"Recall@{settings.top_n} went from {tuned.before[0]:.4f} to {tuned.after[0]:.4f}, "
        f"and NDCG from {tuned.before[1]:.4f} to {tuned.after[1]:.4f}.\n"
        f"Wrote {out}. Use it with `covisit run INPUT --config {out}`, or copy its lines into your config."
    )


def _check_out(out: Path, read: list[Path | None]) -> None:
    """Before the search, so that its minutes are not lost."""
    if out.is_dir() or not out.parent.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise CovisitError(f"Cannot write --out {out}. Give a file in a folder that exists and can be written.")
    if out.resolve() in [path.resolve() for path in read if path]:
        raise CovisitError(f"--out {out} would overwrite a file that this command reads. Give another name.")


def _describe(trial: "Trial") -> str:
    from covisit.accuracy.knobs import BALANCE

    shown = {key: value for key, value in trial.point.items() if key not in (BALANCE, "svd.mode", "blend.weight")}
    if BALANCE in trial.point:
        shown["blend.weight"] = trial.model.method.blend.weight
    return " ".join(f"{key}={value}" for key, value in shown.items()) or "the given settings"


def _print_report(report: "Report") -> None:
    def cell(figure: "Estimate") -> str:
        return f"{figure.value:.4f}" + ("" if figure.low is None else f" ({figure.low:.4f} to {figure.high:.4f})")

    rows = [(name.replace("_", " "), cell(own), cell(report.popular[name])) for name, own in report.covisit.items()]
    console.print_table(f"Lists of {report.top_n}, split {report.split}", ("", "covisit", "most popular"), rows)
    console.results.print(
        f"Brackets hold 95% intervals over {report.users:,} users. "
        f"{report.skipped_users:,} more had no history or no new item."
    )
