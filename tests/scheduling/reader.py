"""A reader that polls the published views, the serving stores and the API, and notes everything that is not whole."""

import random
import threading
from collections import Counter
from dataclasses import replace

import httpx

from covisit.stores import open_store
from covisit.warehouse import hive
from support.synthetic import FIRST_DAY

COLUMNS = {"similar_items": ("item_id", "similar_id"), "user_recommendations": ("user_id", "item_id")}
OWNERS = {
    "similar_items": [f"{city}{n:02}" for city in "xy" for n in range(20)],
    "user_recommendations": [f"{city}-user{n}" for city in "xy" for n in range(60)],
}


class Reader:
    def __init__(self, service, places=("hive", "sqlite", "postgres", "redis")):
        self.service, self.faults, self.reads, self.refused = service, [], Counter(), Counter()
        self.pauses, self.client = dict.fromkeys(places, 2), httpx.Client(trust_env=False, timeout=60)
        #: What a test has stopped on purpose. Errors from it are no fault, though wrong rows still are.
        self.down = set()
        self.done, self.fitting, self.lists, self.loaded = threading.Event(), threading.Lock(), {}, set()

    def expected(self, ds):
        with self.fitting:
            if ds not in self.lists:
                self.lists[ds] = self.service.undisturbed((FIRST_DAY.fromisoformat(ds) - FIRST_DAY).days + 1)
        return self.lists[ds]

    def from_hive(self, table, view=None):
        """The day and build that a view shows, once its rows have been found whole."""
        owner, item = COLUMNS[table]
        with hive.HiveWarehouse(self.service.settings) as session:
            rows = session.query(f"SELECT {owner}, rank, {item}, ds, build_id FROM covisit.{view or table}")
        ((ds, build_id),) = {(row["ds"], row["build_id"]) for row in rows}
        assert sorted(tuple(row.values())[:3] for row in rows) == self.expected(ds)[table]
        return ds, build_id

    def from_store(self, name, table):
        settings = self.service.settings
        store = open_store(replace(settings, serving=replace(settings.serving, store=name)))
        release, lists = store.read(table, OWNERS[table])
        if release is None and name not in self.loaded:
            return None
        self.loaded.add(name)
        rows = [(owner, entry["rank"], entry[COLUMNS[table][1]]) for owner, found in lists.items() for entry in found]
        assert sorted(rows) == self.expected(release.ds)[table]
        return release.ds, release.build_id

    def from_api(self, table, count=10):
        """A few owners' lists, each of which must be whole in the release that it names."""
        address = f"http://127.0.0.1:{self.service.api_port}/v1/lists/{table}"
        for owner in random.sample(OWNERS[table], count):
            answer = self.client.get(address, params={"key": owner}).raise_for_status().json()
            build_id = answer["release_id"].rpartition("_")[0]
            ds = str(FIRST_DAY.fromisoformat(build_id[:8]))
            if expected := [row for row in self.expected(ds)[table] if row[0] == owner]:
                assert [(owner, entry["rank"], entry["item_id"]) for entry in answer["items"]] == expected
            assert answer["items"]  # anyone else gets the best sellers
        return ds, build_id

    def read(self, place, table):
        if place in ("hive", "api"):
            return self.from_hive(table) if place == "hive" else self.from_api(table)
        return self.from_store(place, table)

    def look(self, place):
        for table in COLUMNS:
            was_down = place in self.down
            try:
                found = self.read(place, table)
                self.reads[place] += found is not None
            except Exception as error:
                self.refused[place] += 1
                if isinstance(error, AssertionError | ValueError) or not (was_down or place in self.down):
                    self.faults.append(f"{place} {table}: {error!r:.500}")

    def start(self):
        def watch(place):
            while not self.done.wait(self.pauses[place]):
                self.look(place)

        for place in self.pauses:
            threading.Thread(target=watch, args=[place], daemon=True).start()
