"""The synthetic portal: an app's log, a website's, and three tables of listings."""

from datetime import date
from pathlib import Path

from covisit.demo import listings, tables
from covisit.demo.visits import Visits


def generate(folder: Path, last_day: date, seed: int = 0) -> list[str]:
    """Write the portal's files, and return the HiveQL that makes them the tables of the database `portal`."""
    projects = listings.projects(seed)
    visits = Visits(projects, seed)
    logs = {"app_log": visits.app, "web_log": visits.web}
    return tables.store(folder, "portal", listings.tables(projects), logs, last_day)
