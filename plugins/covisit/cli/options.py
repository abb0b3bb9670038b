"""The options that commands share, and the settings that they add up to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from covisit.cli import configs
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Catalogue, Source

Inputs = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[INPUT]...", help="Files or folders of events, in place of the config's sources."),
]
Config = Annotated[Path | None, typer.Option("--config", help="A YAML config. By default, COVISIT_CONFIG.")]
Name = Annotated[str | None, typer.Option("--name", help="Which recommender, when the config is a folder.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")]
CatalogueFile = Annotated[
    Path | None, typer.Option("--catalogue", help="A file of items: an id, and any of name, eligible and attributes.")
]
User = Annotated[str | None, typer.Option("--user", help="INPUT's column of users.")]
Item = Annotated[str | None, typer.Option("--item", help="INPUT's column of items.")]
Time = Annotated[str | None, typer.Option("--time", help="INPUT's column of times.")]
TimeFormat = Annotated[str | None, typer.Option("--time-format", help="How INPUT spells times, such as %d/%m/%Y.")]
Encoding = Annotated[str, typer.Option("--encoding", help="The encoding of text files, such as cp1252 or gbk.")]
Sheet = Annotated[str | None, typer.Option("--sheet", help="The sheet of an xlsx INPUT.")]
Trim = Annotated[bool, typer.Option("--trim", help="Remove spaces around the ids of INPUT and --catalogue.")]


def settings_from(
    inputs: Sequence[Path] | None = None,
    file: Path | None = None,
    overrides: Sequence[str] | None = None,
    catalogue: Path | None = None,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
    name: str | None = None,
    sheet: str | None = None,
    trim: bool = False,
) -> Settings:
    settings = configs.chosen(configs.config_path(file), overrides or (), name)
    if catalogue:
        settings = replace(settings, catalogue=Catalogue(path=str(catalogue.absolute()), encoding=encoding, trim=trim))
    if not inputs:
        if user or item or time or time_format:
            raise CovisitError("--user, --item, --time and --time-format describe INPUT files. Set them in `sources`.")
        if not settings.sources:
            raise CovisitError("Give a file of events, or a --config that has sources.")
        return settings
    columns = Source(
        user=user, item=item, time=time, time_format=time_format, encoding=encoding, sheet=sheet, trim=trim
    )
    return replace(
        settings,
        sources=tuple(replace(columns, name=f"input{n}", path=str(p.absolute())) for n, p in enumerate(inputs, 1)),
        database=f"{settings.database}_scratch",
        scratch=True,
        check=replace(settings.check, enforce=False),
        retention=replace(settings.retention, days=0, log_days=0),
        serving=replace(settings.serving, path=None),
    )
