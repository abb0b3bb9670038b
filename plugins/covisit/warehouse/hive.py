"""Rendering the HiveQL files, and sending them to HiveServer2 through the Hive provider."""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2

from covisit.settings import Settings
from covisit.warehouse import committer

if TYPE_CHECKING:
    from covisit.warehouse.hiveserver import Hook

Row = dict[str, Any]
#: Statements of one task. Each may broadcast the catalogue, or take a place in the cluster's queue.
_AT_ONCE = 3
#: For errors whose own words do not lead to the setting that mends them.
_FIXES = {
    "Invalid method name: 'get_table'": "This is Hive 4's metastore, so Spark needs Hive 4's client. "
    "Set spark.sql.hive.metastore.version and spark.sql.hive.metastore.jars, as in docs/deployment.md.",
    "Error validating the login": "HiveServer2 refused the connection's password. If this is the embedded warehouse, "
    "whose password is in warehouse/password in COVISIT_HOME, restart it after changing that file.",
}


def text(value: object) -> str:
    """A string literal. Both engines expand ${name} even inside quotes, so `$` is escaped too."""
    return "'" + re.sub(r"['\\$;\x00-\x1f]", lambda match: f"\\{ord(match[0]):03o}", str(value)) + "'"


def name(identifier: str) -> str:
    return f"`{identifier.replace('`', '``')}`"


@cache
def _templates() -> jinja2.Environment:
    folders = [str(files(package)) for package in ("covisit.sql", "covisit")]  # the second for explain/sql/
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(folders), undefined=jinja2.StrictUndefined)
    environment.filters.update(text=text, name=name, tojson=json.dumps)
    return environment


def render(file: str, settings: Settings, **values: Any) -> list[str]:
    """A file's statements, without the comments and closing semicolons that Hive rejects."""
    script = _templates().get_template(file).render(settings=settings, db=settings.database, **values)
    lines = [line for line in script.split("\n") if line.strip() and not line.lstrip().startswith("--")]
    return [part.strip() for part in re.split(r";[ \t]*(?:\n|$)", "\n".join(lines)) if part.strip()]


def fetch(cursor: Any) -> list[Row]:
    # Hive prefixes a column with its table's name, and Spark does not.
    columns = [column[0].rpartition(".")[2] for column in cursor.description or ()]
    if columns in ([], ["Result"]):  # Spark 3 describes a command so, and sends nothing that PyHive can read
        return []
    return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]


class Hive:
    """One session on a recommender's database."""

    def __init__(self, cursor: Any, settings: Settings) -> None:
        self.cursor, self.settings, self.db = cursor, settings, settings.database

    def query(self, statement: str) -> list[Row]:
        self.cursor.execute(statement)
        return fetch(self.cursor)

    def run(self, file: str, **values: Any) -> list[list[Row]]:
        """Run a file, and return each statement's rows."""
        return [self.query(statement) for statement in render(file, self.settings, **values)]

    def together(self, statements: list[str]) -> list[list[Row]]:
        """Run statements side by side, and return each one's rows. None may need what another writes."""
        groups = (statements[first : first + _AT_ONCE] for first in range(0, len(statements), _AT_ONCE))
        return [fetch(cursor) for group in groups for cursor in self.cursor.together(group)]

    def tables(self) -> set[str]:
        """The database's tables and views, or none if it does not exist."""
        if not self.query(f"SHOW DATABASES LIKE '{self.db}'"):
            return set()
        return {row.get("tableName") or row["tab_name"] for row in self.query(f"SHOW TABLES IN {self.db}")}


def _prepare(hive: Hive) -> None:
    """What every session begins with."""
    if (major := hive.cursor.hive_major()) is None:
        committer.choose(hive.query)
    elif major >= 3:
        # Its vectorised Parquet reader fails on a NULL in a map. Columns of plain types stay vectorised.
        hive.query("SET hive.vectorized.complex.types.enabled=false")
    for key, value in (hive.settings.hive.conf or {}).items():
        hive.query(f"SET {key}={value}")


def hook(settings: Settings) -> "Hook":
    from covisit.warehouse.hiveserver import Hook

    return Hook(settings.hive.conn_id, lambda cursor: _prepare(Hive(cursor, settings)))


@contextmanager
def connect(settings: Settings) -> Iterator[Hive]:
    with closing(hook(settings).get_conn()) as connection:
        yield Hive(connection.cursor(), settings)


def reason(error: BaseException) -> str:
    """What the server said, without the Java stack trace that PyHive puts in an error's text."""
    status = getattr(error.args[0] if error.args else None, "status", None)
    message = getattr(status, "errorMessage", None) or str(error)
    said = re.split(r"\n\s+at | SQLSTATE|\nJVM stacktrace", message)[0].split("Exception: ")[-1].strip()
    return next((f"{said}. {fix}" for sign, fix in _FIXES.items() if sign in said), said)
