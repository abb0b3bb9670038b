"""Writing published tables to files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covisit.cli import configs, options
from covisit.cli.console import progress, results
from covisit.settings import Settings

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
    from covisit.warehouse import releases
    from covisit.warehouse.spark import on_spark

    releases.require_table(table)
    files.check_extension(file)
    settings = configs.published_settings(config_file, name)
    with session.connected(settings):
        ledger = releases.read_ledger(settings)
        live = ledger.live if table == "builds" and ledger.entries else ledger.require_live(settings.database)
        _write(on_spark(settings, lambda spark: releases.read(spark, settings, table, live, ledger)), file, exact)


def write_build(settings: Settings, outcome: "Outcome", out: Path, extension: str, steps: bool) -> None:
    """Write the build that has just run, which for an older day is not the live one."""
    from covisit.page import report
    from covisit.warehouse import releases, views
    from covisit.warehouse.spark import on_spark

    ledger = releases.read_ledger(settings)
    release = ledger.latest[outcome.xcoms["plan"]["build_id"]]
    skipped = () if settings.steps.sim else ("iteminfo", "userinfo", "sim")
    names = [*views.LISTS, *(("items", *views.STEPS) if steps else ())]
    samples = {}

    def write(spark: "SparkSession") -> None:
        for name in (name for name in names if name not in skipped):
            table = releases.read(spark, settings, name, release, ledger)
            _write(table, out / f"{name}.{extension}")
            if name in views.LISTS:
                samples[name] = report.sample(table)

    on_spark(settings, write)
    report.write(out / "report.html", release, ledger, samples, outcome.seconds)
    results.print(f"Wrote {out / 'report.html'}")
    summary = {"date": release.ds, "build_id": release.build_id, **release.figures, "seconds": outcome.seconds}
    (out / "summary.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _write(table: "pa.Table", file: Path, exact: bool = False) -> None:
    from covisit import files

    if escaped := files.write_table(table, file, exact):
        progress.print(
            f"{escaped:,} cells of {file} start with ' so that a spreadsheet will not run them as formulas. "
            "Parquet, JSON Lines and `covisit export --exact` keep them as they are."
        )
    results.print(f"Wrote {table.num_rows:,} rows to {file}")
