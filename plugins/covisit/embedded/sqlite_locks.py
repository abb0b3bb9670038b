"""Lets Airflow create backfills on SQLite. The embedded Airflow imports this as its local settings.

Airflow creates each run of a backfill in a savepoint that reads and then writes. If the scheduler commits in between,
SQLite fails the write at once, whatever the timeout. Taking the write lock first makes it wait instead.
"""

from sqlalchemy import Connection, Engine, event


@event.listens_for(Engine, "savepoint")
def lock_first(connection: Connection, name: str | None) -> None:
    driver = connection.connection.driver_connection
    if connection.dialect.name == "sqlite" and driver and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
