"""The Airflow connection of a server store."""

from collections.abc import Iterator
from contextlib import contextmanager

from airflow.providers.common.compat.sdk import AirflowNotFoundException

from covisit_spark.errors import CovisitError

CONNECT_SECONDS = 10
ANSWER_SECONDS = 30


@contextmanager
def explain_if_undefined(conn_id: str, example: str) -> Iterator[None]:
    """If the block finds no such connection, say how to define it. `example` is a URI for the message."""
    try:
        yield
    except AirflowNotFoundException:
        raise CovisitError(
            f"The Airflow connection {conn_id} is not defined. "
            f"Add it to Airflow, or export AIRFLOW_CONN_{conn_id.upper()}={example}"
        ) from None
