"""Makes a new JVM load and compile Spark's engine on the core that is idle while the first task makes the tables."""

import threading
from contextlib import suppress

from pyspark.sql.connect.session import SparkSession

from covisit.embedded import login
from covisit.embedded.processes import LOOPBACK, Server
from covisit.settings.home import folder
from covisit.warehouse.connect_url import ConnectServer
from covisit_spark.runtime.versions import limit_retries, to_arrow

_ROWS = """
    SELECT a, collect_list(named_struct('id', id, 'n', n)) AS entries
    FROM (SELECT id, string(id % 9) AS a, COUNT(*) OVER (PARTITION BY id % 5) AS n FROM range(100))
    JOIN (SELECT DISTINCT string(id) AS a FROM range(9)) USING (a)
    GROUP BY a"""


def start(server: Server) -> None:
    url = ConnectServer(LOOPBACK, server.ports["spark"], password=login.password()).url
    threading.Thread(target=_exercise, args=[url], daemon=True).start()


def _exercise(url: str) -> None:
    path = str(folder("warehouse") / "scratch" / "warm-up")
    with suppress(Exception):  # the tasks meet the same fault, and report it
        spark = SparkSession(url)  # not through the builder, which would make it the tasks' too
        limit_retries(spark, 0)  # or a command that fails early would wait for it
        spark.sql(_ROWS).write.parquet(path)
        to_arrow(spark.read.parquet(path).selectExpr("a", "inline(entries)").orderBy("id"))
