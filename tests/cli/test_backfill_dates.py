"""The days that `covisit airflow backfill create` builds, by Airflow's own parser and timetable."""

from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.serialization.serialized_objects import DagSerialization
from covisit.dags.item_similarity import create_dag

from covisit import config
from covisit.cli.backfill_dates import whole_days
from covisit.scheduling.request import run_day

COMMAND = ["backfill", "create", "--dag-id", "shop", "--from-date=2024-03-01", "--to-date", "2024-03-03"]


def days(settings, arguments):
    given, dag = get_parser().parse_args(arguments), create_dag("shop", settings)
    runs = DagSerialization.from_dict(DagSerialization.to_dict(dag)).iter_dagrun_infos_between
    ends = (run.data_interval.end for run in runs(given.from_date, given.to_date))
    zone = ZoneInfo(settings.timezone)
    return [run_day(SimpleNamespace(run_type="backfill", data_interval_end=end), zone).day for end in ends]


@pytest.mark.parametrize(("zone", "by_airflow"), [("UTC", [1, 2]), ("Asia/Shanghai", [2, 3]), ("America/Lima", [1, 2])])
def test_bare_dates_are_the_first_and_last_day_built(zone, by_airflow):
    settings = config.parse({"timezone": zone, "schedule": "0 2 * * *"})
    assert days(settings, COMMAND) == by_airflow
    assert days(settings, whole_days(COMMAND, lambda: {"shop": settings})) == [1, 2, 3]


@pytest.mark.parametrize(
    "command",
    [
        "backfill create --dag-id shop --from-date 2024-03-01T05:00+08:00 --to-date",
        "backfill create --dag-id other --to-date 2024-03-03",
        "dags list-runs --dag-id shop --to-date 2024-03-03",
    ],
)
def test_anything_else_is_passed_on_as_it_is(command):
    assert whole_days(command.split(), lambda: {"shop": config.parse({})}) == command.split()
