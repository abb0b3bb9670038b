"""A statement ends on the server when its task times out or is killed."""

import os
import subprocess
import sys
import time

import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from pyhive.exc import OperationalError

from covisit import config
from covisit.pipeline.table import steps_of
from covisit.scheduling.operators import HiveStep
from covisit.warehouse import hive
from support.timeouts import timing_out

TASKS = 120 * os.cpu_count()
#: Sleeps on every core for two minutes. Spark runs jobs in order, so no other can finish meanwhile.
SLOW = f"""
SELECT MAX(nap) FROM (SELECT reflect('java.lang.Thread', 'sleep', 1000L) AS nap FROM range(0, {TASKS}, 1, {TASKS}))
"""
KILLED = """
import signal, sys
from covisit import config
from covisit.warehouse import hive

with hive.HiveWarehouse(config.load()) as session:
    signal.alarm(2)  # which has no handler
    session.query(sys.argv[1])
"""


def in_a_python_step(statement):
    with timing_out(2), hive.HiveWarehouse(config.load()) as session:
        session.query(statement)


def side_by_side(statement):
    with timing_out(2), hive.HiveWarehouse(config.load()) as session:
        session.query_together([statement, statement])


def in_a_hive_step(statement):
    settings = config.load()
    step = HiveStep(task_id="basic", step=steps_of(settings)["basic"], settings=settings)
    step.sql = [statement]
    with timing_out(2):
        SQLExecuteQueryOperator.execute(step, {})


def in_a_killed_process(statement):
    assert subprocess.run([sys.executable, "-c", KILLED, statement]).returncode == -14


@pytest.mark.parametrize("run", [in_a_python_step, side_by_side, in_a_hive_step, in_a_killed_process])
def test_the_statement_ends_with_its_task(warehouse, run):
    start = time.monotonic()
    run(SLOW)
    assert warehouse.rows("SELECT SUM(id) FROM range(4)") == [(6,)]
    assert time.monotonic() - start < 90


def test_a_statement_that_fails_as_it_runs_gives_the_reason(warehouse):
    with pytest.raises(OperationalError) as caught:
        warehouse.sql("SELECT raise_error(concat('row ', id)) FROM range(1)")
    assert hive.reason(caught.value).endswith("row 0")


def test_statements_side_by_side_give_their_own_rows_or_the_failure(warehouse):
    with hive.HiveWarehouse(config.load()) as session:
        sums = session.query_together([f"SELECT SUM(id) AS total FROM range({count})" for count in range(2, 7)])
        assert sums == [[{"total": total}] for total in (1, 3, 6, 10, 15)]
        with pytest.raises(OperationalError, match="row 0"):
            session.query_together(["SELECT 1", "SELECT raise_error(concat('row ', id)) FROM range(1)"])
