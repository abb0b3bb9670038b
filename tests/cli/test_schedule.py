"""What `covisit up` schedules, as runs come and go."""

from dataclasses import replace

import pytest
from covisit.dags.item_similarity import create_dags

from covisit import CovisitError, config
from covisit.cli import configs
from covisit.embedded import processes, remembered, scheduled_config
from covisit.steps import upgrade

DAILY = config.parse({"database": "covisit_daily", "schedule": "0 3 * * *"})
TRIAL = config.parse({"database": "covisit_scratch", "scratch": True})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("COVISIT_HOME", str(tmp_path))
    monkeypatch.setenv(remembered.SHOWN, "1")
    monkeypatch.delenv("COVISIT_CONFIG")


def up(given=None, name=None):
    """The config that Airflow would be given."""
    path = scheduled_config.choose(given, name)
    scheduled_config.record(path, has_password=False)
    return path


def dags(path):
    """The database of each DAG, and whether Airflow offers to backfill it."""
    return {name: (d.description.split()[-1], d.timetable.can_be_scheduled) for name, d in create_dags(path).items()}


def test_a_run_changes_nothing_that_is_scheduled_and_appears_beside_it():
    remembered.remember(DAILY)
    path, scheduler = up(), processes.start("scheduler", ["sleep", "60"], {}, {"ui": 1}, tethered=True)
    try:
        for settings in (replace(DAILY, top_n=3), TRIAL):
            remembered.remember(settings)
        assert config.load(path) == config.load(up()) == DAILY
        assert dags(path) == {
            "item_similarity": ("covisit_daily", True),
            "item_similarity_scratch": ("covisit_scratch", False),
        }
    finally:
        scheduler.stop(grace=0)
    assert config.load(up()) == replace(DAILY, top_n=3)
    assert config.load(up(name="scratch")) == TRIAL


def test_a_given_config_stays_scheduled(tmp_path):
    config.save(DAILY, file := tmp_path / "daily.yaml")
    up(file)
    remembered.remember(TRIAL)
    assert up() == file


def test_the_first_release_forgot_the_schedule_and_its_home_gets_one_back():
    config.save(replace(DAILY, schedule=None), remembered.last_file())
    scheduled_config.record(remembered.last_file(), has_password=False)
    upgrade.home()
    assert dags(up()) == {"item_similarity": ("covisit_daily", True)}
    remembered.remember(TRIAL)
    assert remembered.databases() == ["covisit_daily", "covisit_scratch"]


def test_commands_take_the_last_run_or_the_one_named():
    for settings in (DAILY, TRIAL):
        remembered.remember(settings)
    assert [configs.published_settings(None, name) for name in (None, "daily")] == [TRIAL, DAILY]
    with pytest.raises(CovisitError, match="daily, scratch"):
        configs.published_settings(None, "weekly")
