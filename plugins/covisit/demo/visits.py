"""Synthetic days of house-hunting. Each visitor keeps to one city, and mostly to one district and price level."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from covisit.demo.listings import VILLAS, Project

Numbers = NDArray[np.int64]
NEW_VISITORS = 60  # a day, in each log
STAY_DAYS = 10  # how long a visitor keeps coming back
VIEWS = 1400  # a day, in each log
BOT_VIEWS = 60
PLACEHOLDER = "00000000-0000-0000-0000-000000000000"


class Visits:
    """A day's rows depend only on the seed and the day, so generating again never rewrites the past."""

    def __init__(self, projects: list[Project], seed: int) -> None:
        self.seed = seed
        self.web_city = np.array([str(project.city.web_id) for project in projects])
        self.list_id = np.array([str(project.list_id) for project in projects])
        self.level = np.array([project.level for project in projects])
        city = np.array([project.city.id for project in projects])
        district = np.array([project.district for project in projects])
        appeal = np.array([project.appeal for project in projects])
        self.seen = np.flatnonzero(appeal)
        # A visitor's taste is a project: row i is the chance of viewing each project, for those who want i's kind.
        districts_apart = abs(district[:, None] - district)
        levels_apart = abs(self.level[:, None] - self.level)
        nearness = 0.15**districts_apart * 0.1**levels_apart
        is_same_city = city[:, None] == city
        chances = (appeal * nearness * is_same_city).cumsum(axis=1)
        self.cumulative = chances / chances[:, -1:]

    def app(self, day: date) -> pa.Table:
        """A day of the app's log, with placeholder users, missing ids and pages that are not about a project."""
        random = np.random.default_rng([self.seed, day.toordinal(), 0])
        users, viewed = self._views(random, day, "app")
        users[random.random(VIEWS) < 0.02] = PLACEHOLDER  # what a phone sends when tracking is refused
        pages = random.choice(["project_detail", "project_photos", "search", "news"], VIEWS, p=[0.7, 0.18, 0.08, 0.04])
        # On other pages the context is an article or nothing, and must not be taken for a listing.
        contexts = np.where(pages == "news", random.integers(1001, 1100, VIEWS).astype(str), self.list_id[viewed])
        return pa.table(
            {
                "device_id": pa.array(users, pa.string(), mask=random.random(VIEWS) < 0.005),
                "page_id": pages,
                "city": self.web_city[viewed],
                "context_id": pa.array(contexts, mask=(pages == "search") | (random.random(VIEWS) < 0.005)),
                "log_time": _times(random, day, VIEWS),
            }
        )

    def web(self, day: date) -> pa.Table:
        """A day of the website's log, with users without cookies, a crawler and views of rentals."""
        random = np.random.default_rng([self.seed, day.toordinal(), 1])
        users, viewed = self._views(random, day, "web")
        users[random.random(VIEWS) < 0.01] = ""  # cookies turned off
        users = np.append(users, ["web-crawler"] * BOT_VIEWS)
        viewed = np.append(viewed, random.choice(self.seen, BOT_VIEWS))
        channels = np.where(self.level[viewed] == VILLAS, "villa", "newhouse")
        channels[random.random(len(viewed)) < 0.08] = "rent"
        return pa.table(
            {
                "guid": pa.array(users, pa.string()),
                "ga_channel": channels,
                "cityid": self.web_city[viewed],
                "ga_contextid": pa.array(self.list_id[viewed], mask=random.random(len(viewed)) < 0.03),
                "log_time": _times(random, day, len(viewed)),
            }
        )

    def _views(self, random: np.random.Generator, day: date, log: str) -> tuple[NDArray[np.object_], Numbers]:
        """Who looked at which project. Visitors are numbered in order of arrival."""
        visitors = day.toordinal() * NEW_VISITORS - random.integers(0, NEW_VISITORS * STAY_DAYS, VIEWS)
        tastes = visitors * 7919 % len(self.cumulative)  # a prime, to spread each day's arrivals over all tastes
        viewed = (self.cumulative[tastes] <= random.random((VIEWS, 1))).sum(axis=1)
        return np.array([f"{log}-{visitor % 10**6:06}" for visitor in visitors.tolist()], object), viewed


def _times(random: np.random.Generator, day: date, count: int) -> pa.Array:
    midnight = int(datetime.combine(day, time(), ZoneInfo("Asia/Shanghai")).timestamp())
    seconds = midnight + np.sort(random.integers(6 * 3600, 24 * 3600, count))
    return pa.array(seconds * 10**6, pa.timestamp("us", "UTC"))
