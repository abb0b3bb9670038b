"""Writing published tables to files."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from covisit.cli import configs, options
from covisit.cli.console import progress, results
from covisit.settings import Settings
from covisit.warehouse import records, releases, views
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from covisit.embedded.dag_run import Outcome
    from covisit.page.report import Find
    from covisit.warehouse.ledger import Entry, Ledger

Extension = Literal["csv", "parquet", "jsonl"]
_STEPS = ("items", *views.STEPS)


def export(
    table: Annotated[str, typer.Argument(metavar="NAME", help="A published table, such as similar_items.")],
    file: Annotated[Path, typer.Argument(help="Ends in .csv, .tsv, .parquet or .jsonl.")],
    config_file: options.Config = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Leave CSV cells as they are, even if a spreadsheet would run them.")
    ] = False,
    name: options.Name = None,
) -> None:
    """Write a published table to a file."""
    from covisit import files
    from covisit.embedded import session

    files.check_extension(file)
    settings = configs.published_settings(config_file, name)
    configs.require_tables(settings, "`covisit run --local --out DIR` writes its lists")
    with session.connected(settings):
        ledger = releases.read_ledger(settings)
        live = ledger.live if table == "builds" and ledger.entries else ledger.require_live(settings.database)
        queries = views.queries(settings, live, ledger)
        if table not in queries:
            raise CovisitError(f"There is no table {table}. Choose one of {', '.join(queries)}.")
        parts = on_spark(settings, lambda spark: releases.Spooled(spark, table, queries[table]))
        _say_written(file, parts.rows, files.write_table(parts, file, exact))


def check_out(settings: Settings, out: Path, extension: str, steps: bool) -> None:
    """Before the run, so that its minutes are not lost."""
    if out.exists() and not (out.is_dir() and os.access(out, os.W_OK)):
        raise CovisitError(f"Cannot write in --out {out}. Give a folder that can be written; it need not exist.")
    out.mkdir(parents=True, exist_ok=True)
    for name in (*(each.name for each in settings.possible_definitions), *_tables(settings, steps)):
        if (file := out / f"{name}.{extension}").resolve() in _inputs(settings):
            raise CovisitError(f"--out would overwrite {file}, which this run reads. Give another folder.")


def write_build(settings: Settings, outcome: "Outcome", out: Path, extension: str, steps: bool) -> None:
    """Write the build that has just run, which for an older day is not the live one."""
    from covisit.explain.reader import ReleaseReader
    from covisit.warehouse import hive

    ledger = releases.read_ledger(settings)
    release = ledger.latest[outcome.build.build_id]
    queries, rows = views.queries(settings, release, ledger), release.figures.rows

    def write(spark: "SparkSession") -> None:
        names = _tables(outcome.build.settings, steps)
        tables = ((name, releases.Spooled(spark, name, queries[name], rows.get(name))) for name in names)
        with hive.connect(settings) as warehouse:
            write_out(out, extension, release, ledger, tables, ReleaseReader(warehouse, release).items, outcome.seconds)

    try:
        on_spark(settings, write)
    except (OSError, CovisitError) as error:
        raise CovisitError(f"{error}\n{out} is as it was. `covisit export` writes any of the live lists.") from None


def write_out(
    out: Path,
    extension: str,
    release: "Entry",
    ledger: "Ledger",
    tables: Iterable[tuple[str, "releases.Parts"]],
    find: "Find",
    seconds: dict[str, float],
) -> None:
    """The tables by name, a summary and the report: all of them, or none."""
    from covisit.drafts import replacing_together
    from covisit.files.write import write_table
    from covisit.page import report

    figures, writing, samples = release.figures, [], {}
    summary = {"date": release.ds, "build_id": release.build_id, **records.dump(figures), "seconds": seconds}
    stale = [file.name for file in earlier_tables(out) if file.resolve() not in _inputs(release.build.settings)]
    with replacing_together(out, stale) as drafts, ThreadPoolExecutor(2) as writers:
        for name, parts in tables:
            if name in figures.evidence:
                shape = release.build.settings.definition(name).shape
                samples[name] = report.sample(shape, parts, figures.evidence[name].keys)
            file = f"{name}.{extension}"
            writing.append((out / file, parts.rows, writers.submit(write_table, parts, drafts / file)))
        (drafts / "report.html").write_text(report.render(release, ledger, samples, find, seconds), "utf-8")
        (drafts / "summary.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")
        written = [(file, rows, escaped.result()) for file, rows, escaped in writing]
    for each in written:
        _say_written(*each)
    results.print(f"Wrote {out / 'report.html'}")


def earlier_tables(out: Path) -> list[Path]:
    """What an earlier --out wrote there, in any format. Its summary names the lists."""
    try:
        lists = set(json.loads((out / "summary.json").read_bytes())["rows"]) - {"items"}
    except (OSError, ValueError, KeyError, TypeError):
        return []
    found = []
    for extension in get_args(Extension):
        # Among the steps is `items`, which alone is more likely the user's own file.
        had_steps = all((out / f"{name}.{extension}").exists() for name in ("basic", "fu", "fi"))
        found += [out / f"{name}.{extension}" for name in (*lists, *(_STEPS if had_steps else ()))]
    return [file for file in found if file.parent == out and file.is_file()]


def _tables(settings: Settings, steps: bool) -> list[str]:
    skipped = () if settings.steps.sim else ("iteminfo", "userinfo", "sim")
    return [*(each.name for each in settings.definitions), *(name for name in _STEPS if steps and name not in skipped)]


def _inputs(settings: Settings) -> set[Path]:
    return {Path(at.path).resolve() for at in (*settings.sources, settings.catalogue) if at and at.path}


def _say_written(file: Path, rows: int, escaped: int) -> None:
    if escaped:
        progress.print(
            f"{escaped:,} cells of {file} start with ' so that a spreadsheet will not run them as formulas. "
            "Parquet, JSON Lines and `covisit export --exact` keep them as they are."
        )
    results.print(f"Wrote {rows:,} rows to {file}")
