"""The Hive provider's hook, with statements that end when their task does.

PyHive waits for a statement inside one call, during which the server hears nothing else from that client. Here the
statement runs in the background, so the server cancels it when the session closes or the connection drops.
"""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import Any

from airflow.providers.apache.hive.hooks.hive import HiveServer2Hook
from pyhive import hive
from pyhive.exc import OperationalError
from TCLIService.ttypes import TGetInfoReq, TGetInfoType, TOperationState  # type: ignore[import-untyped]

from covisit.warehouse.passwords import password_of

_UNFINISHED = (TOperationState.INITIALIZED_STATE, TOperationState.PENDING_STATE, TOperationState.RUNNING_STATE)
#: Longer than the five seconds for which a server may hold a poll.
_CLOSE_SECONDS = 10
# PyHive logs every statement, and conf may hold secrets.
logging.getLogger(hive.__name__).addFilter(lambda record: not re.search(r"\bSET [\w.-]+=", record.getMessage()))


class Cursor(hive.Cursor):  # type: ignore[misc]
    def execute(self, operation: str, parameters: Any = None) -> None:
        super().execute(operation, parameters, async_=True)
        self._wait()

    def together(self, statements: list[str]) -> list["Cursor"]:
        """Start them all in this session, and give a cursor for each once all have ended.

        On Apache Hive they take turns: a session has one Tez application, which refuses a second query.
        """
        takes_turns = self.hive_major() is not None
        cursors = [Cursor(self._connection, self.arraysize) for _ in statements]
        for cursor, statement in zip(cursors, statements, strict=True):
            hive.Cursor.execute(cursor, statement, async_=True)
            if takes_turns:
                cursor._wait()
        for cursor in cursors:
            cursor._wait()
        return cursors

    def _wait(self) -> None:
        # The server holds a poll and answers the moment that the statement ends, so a short one never sleeps here.
        while (status := self.poll(get_progress_update=False)).operationState in _UNFINISHED:
            time.sleep(0.05)
        if status.operationState != TOperationState.FINISHED_STATE:
            raise OperationalError(status.errorMessage or "The server cancelled the statement.")
        if status.hasResultSet:  # a server that also compiles in the background did not know this at first
            self._operationHandle.hasResultSet = True

    def hive_major(self) -> int | None:
        """Apache Hive's major version, or None for another server, such as Spark's."""

        def info(kind: int) -> str:
            answer = self._connection.client.GetInfo(TGetInfoReq(self._connection.sessionHandle, kind))
            return answer.infoValue.stringValue or ""

        if info(TGetInfoType.CLI_DBMS_NAME) != "Apache Hive":
            return None
        major = info(TGetInfoType.CLI_DBMS_VER).partition(".")[0]
        return int(major) if major.isdigit() else None

    def close(self) -> None:
        """Left to the end of the session, which cannot hang."""


class Connection:
    def __init__(self, session: hive.Connection) -> None:
        self.session = session

    def cursor(self, arraysize: int = 10_000) -> Cursor:
        return Cursor(self.session, arraysize)

    def commit(self) -> None:
        """Each statement commits itself."""

    def close(self) -> None:
        """Neither hides the error that ends a task, nor keeps a task that has timed out waiting on a dead server."""

        def close() -> None:
            with suppress(Exception):
                self.session.close()

        closer = Thread(target=close, daemon=True)
        closer.start()
        closer.join(_CLOSE_SECONDS)


class Hook(HiveServer2Hook):
    def __init__(self, conn_id: str, prepare: Callable[[Cursor], None]) -> None:
        super().__init__(hiveserver2_conn_id=conn_id)
        self.prepare = prepare

    @classmethod
    def get_connection(cls, conn_id: str) -> Any:
        connection = super().get_connection(conn_id)
        connection.password = password_of(connection)
        return connection

    def get_conn(self, schema: str | None = None) -> Connection:
        connection = Connection(super().get_conn(schema))
        try:
            self.prepare(connection.cursor())
        except BaseException:
            connection.close()
            raise
        return connection
