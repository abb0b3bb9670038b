"""Writing published tables to files."""

import json
import os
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
    with session.connected(settings):
        ledger = releases.read_ledger(settings)
        live = ledger.live if table == "builds" and ledger.entries else ledger.require_live(settings.database)
        queries = views.queries(settings, live, ledger)
        if table not in queries:
            raise CovisitError(f"There is no table {table}. Choose one of {', '.join(queries)}.")
        rows = on_spark(settings, lambda spark: releases.read(spark, table, queries[table]))
        _say_written(file, rows.num_rows, files.write_table(rows, file, exact))


def check_out(settings: Settings, out: Path, extension: str, steps: bool) -> None:
    """Before the run, so that its minutes are not lost."""
    if out.exists() and not (out.is_dir() and os.access(out, os.W_OK)):
        raise CovisitError(f"Cannot write in --out {out}. Give a folder that can be written; it need not exist.")
    out.mkdir(parents=True, exist_ok=True)
    for name in (*(each.name for each in settings.possible_definitions), *_tables(settings, steps)):
        if (file := out / f"{name}.{extension}").resolve() in _inputs(settings):
            raise CovisitError(f"--out would overwrite {file}, which this run reads. Give another folder.")


def write_build(settings: Settings, outcome: "Outcome", out: Path, extension: str, steps: bool) -> None:
    """Write the build that has just run, which for an older day is not the live one: all of it, or none."""
    from covisit.files.write import replacing_together, write_table
    from covisit.page import report

    ledger = releases.read_ledger(settings)
    release = ledger.latest[outcome.build.build_id]
    lists = [each.name for each in outcome.build.settings.definitions]
    queries, written = views.queries(settings, release, ledger), []
    samples: dict[str, report.Samples] = {}
    summary = {
        "date": release.ds,
        "build_id": release.build_id,
        **records.dump(release.figures),
        "seconds": outcome.seconds,
    }

    def write(spark: "SparkSession") -> None:
        for name in _tables(outcome.build.settings, steps):
            table, file = releases.read(spark, name, queries[name]), f"{name}.{extension}"
            written.append((out / file, table.num_rows, write_table(table, drafts / file)))
            if name in lists:
                samples[name] = report.sample(table)

    stale = [file.name for file in earlier_tables(out) if file.resolve() not in _inputs(settings)]
    try:
        with replacing_together(out, stale) as drafts:
            on_spark(settings, write)
            report.write(drafts / "report.html", release, ledger, samples, outcome.seconds)
            (drafts / "summary.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")
    except (OSError, CovisitError) as error:
        raise CovisitError(f"{error}\n{out} is as it was. `covisit export` writes any of the live lists.") from None
    for file in written:
        _say_written(*file)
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
