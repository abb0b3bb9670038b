"""Writing published tables to files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covisit.cli import configs, options
from covisit.cli.console import progress, results
from covisit.settings import Settings
from covisit.warehouse import records, releases, views
from covisit.warehouse.spark import on_spark
from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession

    from covisit.embedded.dag_run import Outcome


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
        _write(on_spark(settings, lambda spark: releases.read(spark, table, queries[table])), file, exact)


def write_build(settings: Settings, outcome: "Outcome", out: Path, extension: str, steps: bool) -> None:
    """Write the build that has just run, which for an older day is not the live one."""
    from covisit.page import report

    ledger = releases.read_ledger(settings)
    release = ledger.latest[outcome.build.build_id]
    skipped = () if settings.steps.sim else ("iteminfo", "userinfo", "sim")
    lists = [each.name for each in outcome.build.settings.definitions]
    names = [*lists, *(("items", *views.STEPS) if steps else ())]
    queries, samples = views.queries(settings, release, ledger), {}

    def write(spark: "SparkSession") -> None:
        for name in (name for name in names if name not in skipped):
            table = releases.read(spark, name, queries[name])
            _write(table, out / f"{name}.{extension}")
            if name in lists:
                samples[name] = report.sample(table)

    on_spark(settings, write)
    report.write(out / "report.html", release, ledger, samples, outcome.seconds)
    results.print(f"Wrote {out / 'report.html'}")
    summary = {
        "date": release.ds,
        "build_id": release.build_id,
        **records.dump(release.figures),
        "seconds": outcome.seconds,
    }
    (out / "summary.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _write(table: "pa.Table", file: Path, exact: bool = False) -> None:
    from covisit import files

    if escaped := files.write_table(table, file, exact):
        progress.print(
            f"{escaped:,} cells of {file} start with ' so that a spreadsheet will not run them as formulas. "
            "Parquet, JSON Lines and `covisit export --exact` keep them as they are."
        )
    results.print(f"Wrote {table.num_rows:,} rows to {file}")
