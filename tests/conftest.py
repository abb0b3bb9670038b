"""One temporary home for the whole run, and one real warehouse in it, started by the first test that needs it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

# Airflow reads its settings when it is imported, which a test module may do as it is collected.
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "COVISIT_"))]:
    del os.environ[name]
HOME = Path(tempfile.mkdtemp(prefix="covisit-tests-")).resolve()
os.environ["COVISIT_HOME"] = str(HOME)
# On the tests' small data, the JVM's second compiler costs more than it gains.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"

from covisit.embedded import airflow  # noqa: E402

(HOME / "empty.yaml").touch()
os.environ.update(airflow.environment("airflow-tests", HOME / "empty.yaml"))


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "warehouse" in item.fixturenames:
            item.add_marker("java")


@pytest.fixture(scope="session")
def warehouse():
    from support.harness import running_warehouse

    with running_warehouse() as running:
        yield running
