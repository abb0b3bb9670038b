"""Airflow reads a backfill's bare date as midnight in UTC, and so leaves out the last day, whose run is due later."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from itertools import pairwise
from zoneinfo import ZoneInfo

from covisit.settings import Settings

_TIME_OF_DAY = {"--from-date": time.min, "--to-date": time(23, 59, 59)}


def whole_days(arguments: Sequence[str], scheduled: Callable[[], Mapping[str, Settings]]) -> list[str]:
    """An Airflow command's arguments, with a backfill's bare dates widened to whole days in the DAG's time zone.

    `scheduled` gives the settings by DAG id. It is called only for a backfill.
    """
    if list(arguments[:2]) != ["backfill", "create"]:
        return list(arguments)
    words = _split_flags(arguments)
    value_after = dict(pairwise(words))
    settings = scheduled().get(value_after.get("--dag-id", ""))
    if settings is None:
        return words
    for flag, time_of_day in _TIME_OF_DAY.items():
        with suppress(KeyError, ValueError):  # a time stays as it is, and Airflow names what is missing or wrong
            day = date.fromisoformat(value_after[flag])
            moment = datetime.combine(day, time_of_day, ZoneInfo(settings.timezone))
            words[words.index(flag) + 1] = moment.isoformat()
    return words


def _split_flags(arguments: Sequence[str]) -> list[str]:
    """Each `--flag=value` becomes two words."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1) if re.match(r"--[\w-]+=", argument) else [argument]
    return words
