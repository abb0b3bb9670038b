"""U, A and V, for XCom. Refuses a build that would take too long, before it counts."""

from covisit.settings import cost
from covisit.warehouse import hive
from covisit.warehouse.build import Build
from covisit_spark.figures import Totals


def run(build: Build, rows: list[hive.Row]) -> Totals:
    def busiest() -> str:
        with hive.connect(build.settings) as warehouse:
            (users,) = warehouse.run("busiest_users.sql", build=build)
        return ", ".join(f"{user['user_id']!r} ({user['user_items']:,} items)" for user in users)

    totals = Totals(**rows[0])
    cost.require_affordable(build.settings, totals, busiest)
    return totals
