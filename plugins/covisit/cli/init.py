"""`covisit init`."""

import shlex
import sysconfig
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
        Literal["starter", "shop", "portal", "files"],
        typer.Option(help="A shop has orders and sessions, a portal listings in cities, and files need no Airflow."),
    ] = "starter",
) -> None:
    """Write a commented config: for an existing Airflow, with its DAG file, or for files and `covisit run --local`."""
    config = folder / "covisit.yaml"
    if template == "files":
        _write(folder, {config: _template("files", "recommended")})
        command = shlex.join(["run", "--config", str(config.absolute()), "--local"])
        program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "covisit")))
        results.print(safe(f"Next: put your export beside it as orders.csv, then run `covisit {command}`."))
        cron_line = f"0 2 * * * {program} {command}".replace("%", r"\%")
        results.print(safe(f"To build every night, add this with `crontab -e`: {cron_line}"))
        return
    _write(folder, {config: _template(template, "services", "recommended"), folder / "covisit_dag.py": _DAG_FILE})
    results.print(safe(f"Next: name your logs under `sources`, then run `covisit --airflow check --config {config}`."))


def _template(*names: str) -> str:
    return "".join((files("covisit.settings") / f"{name}.yaml").read_text("utf-8") for name in names)


def _write(folder: Path, texts: dict[Path, str]) -> None:
    if taken := [str(file) for file in texts if file.exists() or file.is_symlink()]:
        raise CovisitError(f"Nothing was written, so as to keep {' and '.join(taken)}. Choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise CovisitError(f"{folder} is a file. Give a folder, which need not exist.")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        with file.open("x", encoding="utf-8") as output:
            output.write(text)
        results.print(safe(f"Wrote {file}"))
