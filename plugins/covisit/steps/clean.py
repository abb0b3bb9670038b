"""Retention: drops the tables of old builds, and later their rows in the build log.

On another worker, `clean` may run beside any `publish`. So `publish` decides what has expired, and `clean` changes
neither what the log says of a kept build nor any view.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from airflow.sdk import Context

from covisit.settings import Retention
from covisit.settings.home import locked
from covisit.warehouse import hive, views
from covisit.warehouse.build import Build
from covisit.warehouse.ledger import RUNNING, Ledger, stamp


def run(build: Build, context: Context) -> list[str]:
    """Returns the builds whose tables it dropped."""
    forgettable = stamp(datetime.now(UTC) - timedelta(build.settings.retention.log_days))
    with hive.connect(build.settings) as warehouse, locked(f"{build.settings.database}.publish"):
        latest = Ledger.read(warehouse).latest
        expired = {build_id for build_id, entry in latest.items() if entry.status == "expired"}
        return _drop(warehouse, expired, {b for b in expired if latest[b].started_at < forgettable}) if expired else []


def expire(warehouse: hive.Hive, ledger: Ledger) -> None:
    """For `publish`, once the views show the live release."""
    if old := to_expire(ledger, warehouse.settings.retention, datetime.now(UTC)):
        for build_id in old:
            ledger.append(warehouse, replace(ledger.latest[build_id], status="expired"))
        views.switch(warehouse, ledger, views.HISTORY)


def to_expire(ledger: Ledger, retention: Retention, now: datetime) -> list[str]:
    """Builds past retention, counted from when each was built, that nothing kept still needs."""
    standing = {build_id: entry for build_id, entry in ledger.latest.items() if entry.status != "expired"}
    built = {entry.build_id: entry.entry_id for entry in ledger.entries if entry.status != "rolled_back"}
    kept = {entry.build_id for entry in ledger.published[-2:]}
    for build_id, entry in standing.items():
        age = max(timedelta(retention.days), RUNNING if entry.status == "started" else timedelta())
        if built[build_id] >= stamp(now - age):
            kept.add(build_id)
    return sorted(set(standing) - kept - {standing[build_id].model_id for build_id in kept})


def _drop(warehouse: hive.Hive, expired: set[str], forgettable: set[str]) -> list[str]:
    def drop(table: str, build_ids: set[str]) -> set[str]:
        present = {str(*row.values()).split("/")[0] for row in warehouse.query(f"SHOW PARTITIONS {db}.{table}")}
        found = {build_id for build_id in build_ids if f"build_id={build_id}" in present}
        for build_id in sorted(found):
            warehouse.query(f"ALTER TABLE {db}.{table} DROP IF EXISTS PARTITION (build_id = '{build_id}')")
        return found

    db, dropped = warehouse.db, set()
    for table in sorted(warehouse.tables()):
        if table.endswith(("_by_build", "_by_release")):
            dropped |= drop(table, expired)
    (loaders,) = warehouse.run("loads_in_use.sql")
    in_use = {row["loaded_by"] for row in loaders}
    drop("events", expired - in_use)
    drop("build_log", forgettable - in_use)
    return sorted(dropped)
