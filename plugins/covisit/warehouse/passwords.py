"""The password of an Airflow connection to Hive or Spark."""

from pathlib import Path
from typing import Any

from covisit_spark.errors import CovisitError


def password_of(connection: Any) -> str | None:
    """Its own, or that in the file which its extra names as `password_file`. Airflow then keeps it out of logs."""
    from airflow.sdk.log import mask_secret

    password: str | None = connection.password
    file = connection.extra_dejson.get("password_file")
    if password or not file:
        return password
    try:
        password = Path(file).read_text().strip()
    except OSError as error:
        raise CovisitError(f"The password_file of {connection.conn_id} cannot be read: {error}") from None
    mask_secret(password)
    return password
