"""A reader that polls the published views and the serving stores, and notes everything that is not whole."""

import threading
from collections import Counter
from dataclasses import replace

from covisit.stores import open_store
from covisit.warehouse import hive
from support.synthetic import FIRST_DAY

COLUMNS = {"similar_items": ("item_id", "similar_id"), "user_recommendations": ("user_id", "item_id")}


class Reader(threading.Thread):
    def __init__(self, service):
        super().__init__(daemon=True)
        self.service, self.faults, self.reads = service, [], Counter()
        #: What a test has stopped on purpose. Errors from it are no fault, though wrong rows still are.
        self.down = set()
        self.done, self.lists, self.loaded = threading.Event(), {}, set()

    def expected(self, ds):
        if ds not in self.lists:
            self.lists[ds] = self.service.undisturbed((FIRST_DAY.fromisoformat(ds) - FIRST_DAY).days + 1)
        return self.lists[ds]

    def from_hive(self, table, view=None):
        """The day and build that a view shows, once its rows have been found whole."""
        owner, item = COLUMNS[table]
        with hive.connect(self.service.settings) as session:
            rows = session.query(f"SELECT {owner}, rank, {item}, ds, build_id FROM covisit.{view or table}")
        ((ds, build_id),) = {(row["ds"], row["build_id"]) for row in rows}
        assert sorted(tuple(row.values())[:3] for row in rows) == self.expected(ds)[table]
        return ds, build_id

    def from_store(self, name, table):
        settings = self.service.settings
        store = open_store(replace(settings, serving=replace(settings.serving, store=name)))
        owners = [f"{city}{n:02}" for city in "xy" for n in range(20)]
        release, lists = store.read(table, owners + [f"{city}-user{n}" for city in "xy" for n in range(60)])
        if release is None and name not in self.loaded:
            return None
        self.loaded.add(name)
        rows = [(owner, entry["rank"], entry[COLUMNS[table][1]]) for owner, found in lists.items() for entry in found]
        assert sorted(rows) == self.expected(release.ds)[table]
        return release.ds, release.build_id

    def run(self):
        while not self.done.wait(2):
            for place, table in ((p, t) for p in ("hive", "sqlite", "postgres", "redis") for t in COLUMNS):
                was_down = place in self.down
                try:
                    found = self.from_hive(table) if place == "hive" else self.from_store(place, table)
                    self.reads[place] += found is not None
                except Exception as error:
                    if isinstance(error, AssertionError | ValueError) or not (was_down or place in self.down):
                        self.faults.append(f"{place} {table}: {error!r:.500}")
