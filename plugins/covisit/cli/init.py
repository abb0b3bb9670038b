"""The two files that put covisit in an existing Airflow."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import typer

from covisit.cli.console import results, safe
from covisit_spark.errors import CovisitError

# Airflow parses only files that hold the words "airflow" and "dag".
_DAG_FILE = '''"""Gives Airflow covisit's DAG, with the settings beside this file."""

from pathlib import Path

from covisit.dags.item_similarity import create_dags

globals().update(create_dags(Path(__file__).with_name("covisit.yaml")))
'''


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Such as a folder among Airflow's DAGs.")],
    template: Annotated[
        Literal["starter", "shop", "portal"],
        typer.Option(help="A shop has orders and sessions; a portal has listings in cities."),
    ] = "starter",
) -> None:
    """Write a commented config, and the DAG file for an existing Airflow."""
    config, dag = folder / "covisit.yaml", folder / "covisit_dag.py"
    if taken := [str(file) for file in (config, dag) if file.exists() or file.is_symlink()]:
        raise CovisitError(f"Nothing was written, so as to keep {' and '.join(taken)}. Choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise CovisitError(f"{folder} is a file. Give a folder, which need not exist.")
    folder.mkdir(parents=True, exist_ok=True)
    settings = "".join(
        (files("covisit.settings") / f"{name}.yaml").read_text("utf-8")
        for name in (template, "services", "recommended")
    )
    for file, text in ((config, settings), (dag, _DAG_FILE)):
        with file.open("x", encoding="utf-8") as output:
            output.write(text)
        results.print(safe(f"Wrote {file}"))
    results.print(safe(f"Next: name your logs under `sources`, then run `covisit --airflow check --config {config}`."))
