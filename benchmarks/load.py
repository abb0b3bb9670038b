"""The API under load on loopback: stored lists beside an empty route, steady visits, and changing releases."""

import asyncio
import json
import random
import re
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import cycle
from urllib.parse import quote

import numpy as np
import psutil
import uvloop

from covisit import config
from covisit.stores import Release, open_store

CONNECTIONS, VISIT, RATE, SWITCHES = 16, 10, 200, 100
#: The same server as `covisit api` runs, around a route that does nothing.
EMPTY = """
from fastapi import FastAPI
from covisit.api import server
app = FastAPI()
@app.get("/")
async def empty():
    return {}
listener = server.bind("127.0.0.1", 0, None)
listener.listen()
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
server.serve(app, listener)
"""


@contextmanager
def started(env, *arguments):
    """The port of a server that prints its address."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=env, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield int(re.search(r":(\d+)$", process.stdout.readline())[1])
        finally:
            process.terminate()


def get(address):
    return f"GET {address} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(route="/v1/recommend", **values):
    body = json.dumps(values)
    return f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def ask(connection, request):
    """By hand, since an HTTP library would be slower than the server that it measures."""
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head[9:12]), await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def flood(port, requests, going, note, connections=CONNECTIONS):
    """Each connection asks again as soon as it is answered."""
    queue = cycle(requests)

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        with closing(connection[1]):
            while going():
                note(request := next(queue), *await ask(connection, request))

    await asyncio.gather(*(client() for _ in range(connections)))


def rate(port, requests, seconds, status=200):
    statuses, start = Counter(), time.perf_counter()

    def note(request, answered, body):
        statuses[answered] += 1

    uvloop.run(flood(port, requests, lambda: time.perf_counter() < start + seconds, note))
    assert set(statuses) == {status}, statuses
    return statuses[status] / (time.perf_counter() - start)


async def latencies(port, requests):
    """Each is sent on time whether or not the last was answered, so a stall counts against all that it holds up."""
    idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CONNECTIONS)]

    async def timed(request):
        start = time.perf_counter()
        connection = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        status, body = await ask(connection, request)
        assert status == 200, body
        idle.append(connection)
        return time.perf_counter() - start

    tasks, first = [], time.perf_counter()
    for number, request in enumerate(requests):
        await asyncio.sleep(first + number / RATE - time.perf_counter())
        tasks.append(asyncio.create_task(timed(request)))
    return 1000 * np.array(await asyncio.gather(*tasks))


class Copy:
    """A release as the DAG loaded it into SQLite, which can be loaded again."""

    def __init__(self, path):
        with closing(sqlite3.connect(path)) as db:
            *release, kinds = db.execute("SELECT release_id, build_id, ds, kinds FROM release").fetchone()
            self.records = {kind: db.execute(f"SELECT * FROM {kind}_json").fetchall() for kind in kinds.split()}
        self.release = Release(*release)

    def keys(self, kind, count):
        keys = [key for key, _ in self.records[kind]]
        return random.Random(0).sample(keys, min(count, len(keys)))


def api(env, file):
    return started(env, "-m", "covisit", "api", "--config", file, "--port", 0)


def stored_lists(env, file, copy, seconds):
    """Every key in turn. An item's list may be in the API's memory from its last turn; a user's never is."""
    with api(env, file) as port, started(env, "-c", EMPTY) as bare:
        for name in ("similar_items", "user_recommendations"):
            requests = [get(f"/v1/lists/{name}?key={quote(key)}") for key in copy.keys(name, 1_000_000)]
            rounds = [(rate(port, requests, seconds / 5), rate(bare, [get("/")], seconds / 5)) for _ in range(5)]
            ours, empty = np.median(rounds, axis=0)
            yield (
                f"`GET` {name}, {len(requests):,} keys",
                f"{ours:,.0f}/s",
                "an empty route",
                f"{empty:,.0f}/s",
                f"{ours / empty:.2f}×",
            )


def visits(env, file, copy, seconds):
    """Each is the nearest neighbours of some item."""
    lists = dict(copy.records["similar_items"])
    carts = cycle(
        [entry["similar_id"] for entry in json.loads(lists[key])][:VISIT] for key in copy.keys("similar_items", 10_000)
    )
    with api(env, file) as port:
        requests = [post(items=next(carts)) for _ in range(int(RATE * seconds))]
        uvloop.run(latencies(port, requests[:RATE]))  # a second to warm up
        before = servers_seconds()
        taken = uvloop.run(latencies(port, requests))
        processor = 1000 * (servers_seconds() - before) / len(requests)
    median, slow = np.percentile(taken, [50, 99])
    return f"p50 {median:.1f} ms, p99 {slow:.1f} ms, {processor:.2f} ms of processor time"


def servers_seconds():
    """The processor time of the servers that are running."""
    times = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
    return sum(each.user + each.system for each in times)


def content_of(body):
    """An answer without its token, which is new each time."""
    return json.loads(body) | {"token": None}


def switches(env, file, copies, count=SWITCHES):
    """Publish and roll back, by the store's own load. Each answer must be just that of a release at rest."""
    settings, first = config.load(file), copies[0]
    items, users = first.keys("similar_items", 20), first.keys("user_recommendations", 20)
    requests = [
        request
        for item, user in zip(items, users, strict=False)
        for request in (
            get(f"/v1/lists/similar_items?key={quote(item)}"),
            get(f"/v1/lists/user_recommendations?key={quote(user)}"),
            post(items=[item, items[0]]),
            post(user=user, items=[item]),
        )
    ]
    store, whole, tally = open_store(settings, settings.possible_definitions), {}, Counter()

    def note(request, status, body):
        answer = content_of(body)
        release = answer.get("release_id")
        tally.update(
            ["answers", "errors" if status != 200 else release if answer == whole[release, request] else "mixed"]
        )

    def switch():
        for number in range(count):
            store.load(copies[number % 2].release, copies[number % 2].records)
            time.sleep(number % 4 / 4)  # some are replaced before their model has loaded, and some after

    async def run(port):
        connection = await asyncio.open_connection("127.0.0.1", port)
        for copy in copies:
            store.load(copy.release, copy.records)
            for request in requests:
                while json.loads(body := (await ask(connection, request))[1]).get("release_id") != copy.release[0]:
                    await asyncio.sleep(0.1)
                whole[copy.release.release_id, request] = content_of(body)
        switching = asyncio.create_task(asyncio.to_thread(switch))
        await flood(port, requests, lambda: not switching.done(), note, 4)
        await switching

    with api(env, file) as port:
        uvloop.run(run(port))
    assert all(tally[copy.release.release_id] for copy in copies), tally
    return f"{tally['errors']} errors and {tally['mixed']} mixed, of {tally['answers']:,} answers"


def under_load(home, env, events, seconds=20, count=SWITCHES):
    """Rows of the benchmark's table. The DAG builds two releases of the events: one plain, and one with a ranker."""
    files, copies = {}, {}
    releases = {
        "plain": {"ranker": {"enabled": False}},
        "with the ranker": {"predict": "next_item", "measure": "cosine"},
    }
    for name, values in releases.items():
        path, files[name] = home / f"{len(files)}.sqlite", home / f"{len(files)}.yaml"
        values |= {"sources": [{"path": str(events)}], "serving": {"path": str(path)}, "check": {"enforce": False}}
        config.save(config.parse(values | {"scratch": True}), files[name])
        subprocess.run(
            [sys.executable, "-m", "covisit", "run", "--config", files[name]], env=env, check=True, stdout=sys.stderr
        )
        copies[name] = Copy(path)
    yield from stored_lists(env, files["plain"], copies["plain"], seconds)
    for name, file in files.items():
        yield f"A visit of {VISIT} items at {RATE}/s, {name}", visits(env, file, copies[name], seconds), "", "", ""
    yield f"{count} publishes and rollbacks", switches(env, files["plain"], list(copies.values()), count), "", "", ""
