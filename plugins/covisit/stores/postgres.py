"""The Postgres store. A load is one transaction that takes no lock which a reader would wait for."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from typing import Any, cast

import psycopg
from airflow.providers.postgres.hooks.postgres import PostgresHook
from psycopg.rows import tuple_row

from covisit.stores.base import FORMAT, KINDS, Records, Release, Store, StoreUnavailable
from covisit.stores.connection import ANSWER_SECONDS, CONNECT_SECONDS, defined
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
Connection = psycopg.Connection[tuple[Any, ...]]
TIMEOUTS = {"connect_timeout": CONNECT_SECONDS, "tcp_user_timeout": ANSWER_SECONDS * 1000, "keepalives_idle": 10}
LOAD_SECONDS = 3600


class PostgresStore(Store):
    def __init__(self, conn_id: str, database: str) -> None:
        self.conn_id, self.database = conn_id, database
        self.schema = f'"{database}"'  # the setting admits only letters, digits and _
        self.name = f"Postgres (connection {conn_id})"

    def _load(self, release: Release, records: Records) -> None:
        with self._connected() as db:
            try:
                with db.transaction():
                    self._replace(db, release, records)
            finally:
                self._vacuum(db)

    def _replace(self, db: Connection, release: Release, records: Records) -> None:
        db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # to see the load that this one waited for
        db.execute(f"SET LOCAL statement_timeout = '{LOAD_SECONDS}s'")
        db.execute("SELECT pg_advisory_xact_lock(hashtext('covisit'), hashtext(%s))", [self.database])
        live = self._live(db)
        if live == release:
            return
        if live is None:
            # Asked first, since even IF NOT EXISTS needs the right to create schemas.
            if not _exists(db, "to_regnamespace", self.schema):
                db.execute(f"CREATE SCHEMA {self.schema}")
            db.execute(files(__package__).joinpath("postgres.sql").read_text("utf-8").format(schema=self.schema))
        # TRUNCATE or a swap of tables would be cheaper, but would block readers and show older snapshots no rows.
        for table in self._tables:
            db.execute(f"DELETE FROM {table}")
        for kind, pairs in records.items():
            with db.cursor().copy(f"COPY {self.schema}.{kind}_json (key, value) FROM STDIN") as copy:
                for pair in _storable(kind, pairs):
                    copy.write_row(pair)
        db.execute(f"INSERT INTO {self.schema}.release VALUES (%s, %s, %s, %s)", [FORMAT, *release])

    def _vacuum(self, db: Connection) -> None:
        """Free the rows of the last release, and of failed loads, for the next. Autovacuum does it if this cannot."""
        with suppress(psycopg.Error):
            db.execute(f"VACUUM (ANALYZE, SKIP_LOCKED, TRUNCATE false) {', '.join(self._tables)}")

    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Release | None, dict[str, str]]:
        with self._connected() as db, db.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            db.execute(f"SET LOCAL statement_timeout = '{ANSWER_SECONDS}s'")
            release = self._live(db)
            if release is None:
                return None, {}
            query = f"SELECT key, value::text FROM {self.schema}.{kind}_json WHERE key = ANY(%s)"
            return release, dict(db.execute(query, [[key for key in keys if "\0" not in key]]).fetchall())

    def _live(self, db: Connection) -> Release | None:
        if not _exists(db, "to_regclass", f"{self.schema}.release"):
            return None
        row = db.execute(f"SELECT to_json(live)::text FROM {self.schema}.release AS live").fetchone()
        if row is None:
            return None
        fields = json.loads(row[0])  # by name, since a newer format may have other columns
        if "format" not in fields:
            raise CovisitError(f"{self.name}: the table {self.database}.release is not covisit's. Change `database`.")
        self._check_format(fields["format"])
        return Release(*(fields[name] for name in Release._fields))

    @property
    def _tables(self) -> list[str]:
        return [f"{self.schema}.{table}" for table in ("release", *(f"{kind}_json" for kind in KINDS))]

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        hook = PostgresHook(self.conn_id)
        with defined(self.conn_id, "postgres://USER:PASSWORD@HOST:5432/DATABASE"):
            hook.connection.extra = json.dumps(TIMEOUTS | hook.connection.extra_dejson | {"client_encoding": "utf8"})
        try:
            with closing(cast(Connection, hook.get_conn())) as db:
                db.autocommit, db.row_factory = True, tuple_row
                yield db
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            raise CovisitError(
                f"{self.name} refused: {error}. "
                f"covisit needs a UTF-8 database, and the schema {self.database} to itself."
            ) from None
        except psycopg.Error as error:
            raise StoreUnavailable(f"{self.name} is unavailable: {error}") from error


def _exists(db: Connection, lookup: str, name: str) -> bool:
    return db.execute(f"SELECT {lookup}(%s) IS NOT NULL", [name]).fetchone() == (True,)


def _storable(kind: str, pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Postgres text cannot hold NUL, and one such id in a log must not keep every list from loading."""
    skipped = 0
    for key, value in pairs:
        if "\0" in key:
            skipped += 1
        else:
            yield key, value
    if skipped:
        log.warning("%s: %d records were left out, since Postgres cannot store the NUL in their ids.", kind, skipped)
