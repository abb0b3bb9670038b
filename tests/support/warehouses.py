"""The two warehouses behind one face, so that a test of behaviour is written once."""

import os
import secrets
from contextlib import contextmanager

import pyarrow as pa

from covisit import CovisitError, config
from covisit.embedded import dag_run
from covisit.embedded import warehouse as embedded
from covisit.pipeline import execute, runner, waiting_steps
from covisit.pipeline.table import steps_of
from covisit.settings.home import folder, home
from covisit.steps import plan
from covisit.steps.context import RunRequest, StepContext
from covisit.warehouse.build import Build
from covisit.warehouse.build_log import BuildLog
from covisit.warehouse.hive import HiveWarehouse
from covisit.warehouse.local.warehouse import LocalWarehouse
from support.harness import rerun, run_dag


class _Either:
    def sql(self, *statements):
        """The last statement's rows, as dictionaries."""
        with self.connect(config.load()) as session:
            return [session.query(statement.replace("`", self.quote)) for statement in statements][-1]

    def rows(self, statement):
        return [tuple(row.values()) for row in self.sql(statement)]

    def overwrite(self, table, partition, rows):
        """Put these dictionaries in the place of a partition, as a faulty step would."""

        def write(engine):
            schema = engine.sql(f"SELECT {', '.join(rows[0])} FROM {table} LIMIT 1").collect().schema
            engine.write(engine.from_arrow(pa.Table.from_pylist(rows, schema)), table, partition)

        with self.connect(config.load()) as session:
            session.on_engine(write)

    def put(self, name, frame, partition=None):
        """Store a frame, or one of its partitions, where this warehouse reads inputs. Returns the settings' keys."""
        root = folder(f"inputs/{name}")
        (place := root / (partition or "")).mkdir(exist_ok=True)
        frame.to_parquet(place / "part.parquet", index=False)
        return self._location(name, root, bool(partition))


class Hive(_Either):
    connect = HiveWarehouse
    quote = "`"
    #: For `covisit run`.
    flags = ()
    run = staticmethod(run_dag)
    rerun = staticmethod(rerun)

    def __init__(self, server):
        self.server = server

    def tables_of(self, database):
        return home() / "warehouse" / "tables" / f"{database}.db"

    def _location(self, name, root, is_partitioned):
        table = f"default.{name}"
        self.sql(f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} USING parquet LOCATION 'file://{root}'")
        if is_partitioned:
            self.sql(f"MSCK REPAIR TABLE {table}")
        return {"table": table}


class Local(_Either):
    connect = LocalWarehouse
    quote = '"'
    flags = ("--local",)

    def __init__(self, completes=True):
        """`completes` runs the steps that would wait for a command, since tests read their tables by SQL."""
        self.completes = completes
        self._runs = {}

    def run(self, settings, mode="build", day=None, reload=False, users=(), **changes):
        """As `run_dag`, with settings by their dotted keys."""
        request = RunRequest(secrets.token_hex(), mode, day, reload=reload, users=tuple(users))
        with LocalWarehouse(config.parse(config.dump(settings), changes)) as session:
            xcoms = runner.run(request, session).xcoms
            if self.completes and (live := BuildLog.open(session).live):
                waiting_steps.complete(session, live)
        self._runs[xcoms["plan"]["build_id"]] = request, dict(xcoms)
        return xcoms

    def rerun(self, settings, xcoms, *steps, changed=None):
        request, results = self._runs[xcoms["plan"]["build_id"]]
        results |= changed or {}
        for step in steps:
            build = Build.from_xcom(results["plan"])
            with LocalWarehouse(build.settings) as session:
                context = StepContext(step, request, build, session, results.get)
                try:
                    if step == "plan":
                        results[step] = plan.run(request, session).to_xcom()
                    else:
                        results[step] = execute.run(steps_of(settings)[step], context)
                except CovisitError as error:
                    raise AssertionError(error) from None

    def tables_of(self, database):
        return home() / "local" / database

    def _location(self, name, root, is_partitioned):
        return {"path": str(root)}


@contextmanager
def running_hive():
    server = embedded.start(tethered=True)
    try:
        os.environ.update(embedded.connections(server.ports))
        dag_run.prepare()
        embedded.wait(server)
        yield Hive(server)
    finally:
        server.stop(grace=0)
