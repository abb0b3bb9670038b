"""Airflow with CeleryExecutor, on Postgres and Redis. Every service has its own folders, and so has the warehouse."""

import json
import secrets
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.resources import files

from covisit.embedded import airflow, processes, warehouse
from covisit.embedded.processes import LOOPBACK
from deployment import fetch
from deployment.same_lists import Servers
from support.harness import command_environment
from support.servers import postgres_server, redis_server

WORKERS = ("worker-1", "worker-2")
SETTINGS = {"serving": {"store": "postgres"}}


def python():
    """With Kubernetes's executor too, so that one environment serves the tests of both."""
    providers = (f"apache-airflow-providers-{name}" for name in ("celery", "postgres", "redis"))
    kubernetes = "apache-airflow-providers-cncf-kubernetes==12.0.0"  # its executor runs callbacks from 12.1 on
    same = (f"{name}=={version(name)}" for name in ("apache-airflow", "pyspark"))
    return str(fetch.python("executors", *providers, kubernetes, *same))


@contextmanager
def running(folder, **extra):
    """The DAGs are those of the configs that are put in the folder's `configs`."""
    with ExitStack() as stack:
        postgres, broker = stack.enter_context(postgres_server()), stack.enter_context(redis_server())
        stack.callback((jvm := warehouse.start(tethered=True, light=True)).stop, grace=0)
        port, database = processes.free_ports("ui")["ui"], postgres.uri.replace("postgres:", "postgresql:")
        url = f"http://{LOOPBACK}:{port}"
        (folder / "configs").mkdir(exist_ok=True)
        (folder / "login.json").write_text(json.dumps({"admin": secrets.token_hex(8)}))
        env = warehouse.connections(jvm.ports) | {
            **extra,
            "AIRFLOW_CONN_COVISIT_POSTGRES": postgres.uri,
            "COVISIT_CONFIG": str(folder / "configs"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(files("covisit.dags")),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "login.json"),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.replace(":", "+psycopg2:", 1),
            "AIRFLOW__CELERY__BROKER_URL": broker.uri,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            # For a busy machine.
            "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
        }

        def start(name, *arguments):
            own = {key: folder / name / key for key in ("COVISIT_HOME", "AIRFLOW_HOME", "TMPDIR")}
            for path in own.values():
                path.mkdir(parents=True)
            variables = command_environment() | env | {key: str(path) for key, path in own.items()}
            server = processes.start(name, [python(), "-m", "airflow", *arguments], variables, {}, tethered=True)
            stack.callback(server.stop, grace=0)
            return server

        migrate = start("migrate", "db", "migrate")
        migrate.wait_until(lambda: not migrate.is_alive(), seconds=900)
        api = start("api-server", "api-server", "--host", LOOPBACK, "--port", str(port))
        start("dag-processor", "dag-processor")
        start("scheduler", "scheduler", "--skip-serve-logs")
        for name in WORKERS:
            start(name, "celery", "worker", "--skip-serve-logs", "--concurrency", "1", "--celery-hostname", name)
        api.wait_until(lambda: "api-server" in airflow.healthy(port), seconds=900)
        warehouse.wait(jvm)
        yield Servers(env, SETTINGS, python())
