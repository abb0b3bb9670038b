"""The embedded warehouse in the foreground, for a container or a service manager."""

import signal
import sys
import time
from contextlib import closing
from datetime import date
from typing import Annotated

import typer

from covisit.cli.console import progress
from covisit.embedded import demo_logs, login
from covisit.settings.home import folder, home
from covisit_spark.errors import CovisitError


def warehouse(
    host: Annotated[
        str, typer.Option(help="The address to listen on. The warehouse asks for a password, but has no TLS.")
    ] = "127.0.0.1",
    hive_port: Annotated[int, typer.Option(min=1, max=65535, help="HiveServer2's port.")] = 10000,
    spark_port: Annotated[int, typer.Option(min=1, max=65535, help="Spark Connect's port.")] = 15002,
    demo: Annotated[bool, typer.Option("--demo", help="Keep the demo portal's logs loaded up to yesterday.")] = False,
) -> None:
    """Run the warehouse in the foreground. Once it can be used, run/warehouse.ready exists in the home."""
    from covisit.embedded import processes, supervisor
    from covisit.embedded import warehouse as embedded

    if supervisor.is_running_or_restarting(embedded.NAME):
        raise CovisitError(f"A warehouse is already running in {home()}. Stop it with `covisit down`.")
    ready_file = folder("run") / "warehouse.ready"
    ready_file.unlink(missing_ok=True)
    ports = {"hive": hive_port, "spark": spark_port}
    own_address = processes.LOOPBACK if host == "0.0.0.0" else host
    if taken := [str(port) for port in ports.values() if processes.is_open(port, own_address)]:
        raise CovisitError(f"Port {' and '.join(taken)} is in use. Choose others with --hive-port and --spark-port.")
    server = embedded.start(tethered=True, ports=ports, host=host)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    try:
        embedded.wait(server)
        logs = _DemoLogs(own_address, hive_port) if demo else None
        while server.is_alive():
            if logs:
                logs.catch_up()
            if not ready_file.exists():
                ready_file.touch()
                progress.print(f"Ready on {host}, ports {hive_port} and {spark_port}. The log is {server.log}")
                progress.print(f"The password of both is in {login.password_file()}")
            time.sleep(1)
        raise CovisitError(f"The warehouse has stopped. Its log is {server.log}")
    finally:
        ready_file.unlink(missing_ok=True)
        server.stop(grace=5)


class _DemoLogs:
    """The demo's logs, which must gain a day each midnight or the daily run would wait for one."""

    def __init__(self, host: str, port: int) -> None:
        self.host = host
        self.port = port
        self.settings = demo_logs.settings()
        self.last_day: date | None = None

    def catch_up(self) -> None:
        from pyhive import hive

        from covisit.demo import portal

        yesterday = demo_logs.yesterday(self.settings)
        if yesterday == self.last_day:
            return
        session = hive.connect(self.host, self.port, username=login.USER, password=login.password(), auth="CUSTOM")
        with closing(session):
            for statement in portal.generate(folder("portal"), yesterday):
                session.cursor().execute(statement)
        self.last_day = yesterday
