"""The small values that tasks hand on through XCom."""

from typing import Any

from airflow.sdk import Context

from covisit.settings import cost
from covisit.warehouse import hive
from covisit.warehouse.build import Build


def totals(build: Build, rows: list[hive.Row]) -> hive.Row:
    """U, A and V. Refuses a build that would take too long, before it counts."""

    def busiest() -> str:
        with hive.connect(build.settings) as warehouse:
            (users,) = warehouse.run("busiest_users.sql", build=build)
        return ", ".join(f"{user['user_id']!r} ({user['user_items']:,} items)" for user in users)

    cost.require_affordable(build.settings, cost.estimate(build.settings, **rows[0]), busiest)
    return rows[0]


def pi(build: Build, context: Context) -> float:
    """π = V / (U·A − V)."""
    if build.settings.pi is not None:
        return build.settings.pi
    counts = context["ti"].xcom_pull("totals")
    unseen = counts["users"] * counts["items"] - counts["pairs"]
    return counts["pairs"] / unseen if unseen else 0.0


def so_far(build: Build, context: Context) -> dict[str, Any]:
    """What the finished tasks have found."""
    pull = context["ti"].xcom_pull
    found = dict(build.inherited)
    for task_id in ("events", "index", "totals") if build.mode == "build" else ():
        found |= pull(task_id) or {}
    return found | {"attributes": (pull("catalogue_source") or {}).get("attributes", [])}
