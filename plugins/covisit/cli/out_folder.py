"""What `covisit run --out` writes: the lists, a summary and the report. All of them are replaced, or none."""

import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self, get_args

from covisit.cli.console import results
from covisit.cli.export import say_written
from covisit.cli.options import Extension
from covisit.drafts import replacing_together
from covisit.explain.reader import ReleaseReader
from covisit.files.write import write_table
from covisit.page import report
from covisit.pipeline import waiting_steps
from covisit.pipeline.outcome import Outcome
from covisit.settings import Settings
from covisit.warehouse import records, views
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.sorted_view import SortedView
from covisit_spark.errors import CovisitError
from covisit_spark.runtime.engine import Engine

_STEP_TABLES = ("items", *views.STEPS)
_SIM_TABLES = ("iteminfo", "userinfo", "sim")


class _Written(NamedTuple):
    file: Path
    rows: int
    escaped_cells: int
    #: What the report shows of it, if it is a list.
    samples: report.Samples | None


class OutFolder:
    """Use it in a `with` block. Unless `finish` ends, the folder stays as it was."""

    def __init__(self, folder: Path, extension: str, with_steps: bool, settings: Settings) -> None:
        """It finds what would stop it now, so that a run's minutes are not lost."""
        self._folder = folder
        self._extension = extension
        self._with_steps = with_steps
        self._inputs = {Path(at.path).resolve() for at in (*settings.sources, settings.catalogue) if at and at.path}
        self._stack = ExitStack()
        self._tables: Future[dict[str, _Written]] | None = None
        if folder.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise CovisitError(f"Cannot write in --out {folder}. Give a folder that can be written; it need not exist.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in (*(each.name for each in settings.possible_definitions), *self._table_names(settings)):
            if (file := folder / f"{name}.{extension}").resolve() in self._inputs:
                raise CovisitError(f"--out would overwrite {file}, which this run reads. Give another folder.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        # The run's own error is raised, and not what the drafts would make of it.
        if error:
            self._stack.__exit__(_Abandoned, _Abandoned(), None)

    def start(self, warehouse: Warehouse, build: Build) -> None:
        """Begin to write the tables of a build that has been released, which for an older day is not the live one."""
        stale = [file.name for file in earlier_tables(self._folder) if file.resolve() not in self._inputs]
        self._drafts = self._stack.enter_context(replacing_together(self._folder, stale))
        self._build_log = BuildLog.read(warehouse)
        self._release = self._build_log.latest[build.build_id]
        thread = self._stack.enter_context(ThreadPoolExecutor(1))
        self._tables = thread.submit(warehouse.on_engine, lambda engine: self._write_tables(warehouse, engine))

    def finish(self, warehouse: Warehouse, outcome: Outcome) -> None:
        """Add the summary and the report, and put all the files in place."""
        try:
            with self._stack:
                if self._tables is None:
                    self.start(warehouse, outcome.build)
                assert self._tables
                written = self._tables.result()
                self._write_report(warehouse, written, outcome.seconds)
        except (OSError, CovisitError) as error:
            advice = f"{self._folder} is as it was. `covisit export` writes any of the live lists."
            raise CovisitError(f"{error}\n{advice}") from None
        for table in written.values():
            say_written(table.file, table.rows, table.escaped_cells)
        results.print(f"Wrote {self._folder / 'report.html'}")

    def _write_tables(self, warehouse: Warehouse, engine: Engine) -> dict[str, _Written]:
        known = views.views_of(self._release, self._build_log)
        if self._with_steps:
            waiting_steps.complete(warehouse, self._release)
        writing = {}
        with ThreadPoolExecutor(2) as writers:
            for name in self._table_names(self._release.build.settings):
                rows = SortedView(warehouse, engine, known[name], self._release.figures.rows.get(name))
                writing[name] = writers.submit(self._write_table, name, rows)
        return {name: future.result() for name, future in writing.items()}

    def _write_table(self, name: str, rows: SortedView) -> _Written:
        samples = None
        if evidence := self._release.figures.evidence.get(name):
            samples = report.sample(self._release.build.settings.definition(name).shape, rows, evidence.keys)
        file = f"{name}.{self._extension}"
        return _Written(self._folder / file, rows.rows, write_table(rows, self._drafts / file), samples)

    def _write_report(self, warehouse: Warehouse, tables: dict[str, _Written], seconds: dict[str, float]) -> None:
        release = self._release
        samples = {name: table.samples for name, table in tables.items() if table.samples is not None}
        page = report.render(release, self._build_log, samples, ReleaseReader(warehouse, release).items, seconds)
        (self._drafts / "report.html").write_text(page, "utf-8")
        summary = {
            "date": release.ds,
            "build_id": release.build_id,
            **records.dump(release.figures),
            "seconds": seconds,
        }
        (self._drafts / "summary.json").write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "utf-8")

    def _table_names(self, settings: Settings) -> list[str]:
        names = [each.name for each in settings.definitions]
        if self._with_steps:
            names += [name for name in _STEP_TABLES if settings.steps.sim or name not in _SIM_TABLES]
        return names


class _Abandoned(Exception):
    """Makes the drafts go, and not take their places."""


def earlier_tables(folder: Path) -> list[Path]:
    """What an earlier --out wrote there, in any format. Its summary names the lists."""
    try:
        lists = set(json.loads((folder / "summary.json").read_bytes())["rows"]) - {"items"}
    except (OSError, ValueError, KeyError, TypeError):
        return []
    found = []
    for extension in get_args(Extension):
        # Among the steps is `items`, which alone is more likely the user's own file.
        had_steps = all((folder / f"{name}.{extension}").exists() for name in ("basic", "fu", "fi"))
        found += [folder / f"{name}.{extension}" for name in (*lists, *(_STEP_TABLES if had_steps else ()))]
    return [file for file in found if file.parent == folder and file.is_file()]
