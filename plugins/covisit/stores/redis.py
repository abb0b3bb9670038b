"""The Redis store: one hash per kind. A load fills a draft of each, and one script then renames them all.

A load owns the drafts while the key `loader` holds its token. The newest load takes them over at once, so a killed one
never has to be waited for, and one that is still alive can no longer write.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any
from uuid import uuid4

from redis.exceptions import RedisClusterException, RedisError

from covisit.stores.base import Held, Records, Release, Store, flat_batches
from covisit.stores.errors import StoreUnavailable
from covisit.stores.live.redis import RedisLiveData
from covisit.stores.redis_client import connect
from covisit_spark.settings.lists import Definition

BATCH = 500  # records per call: Redis serves no reader while a script runs

# In each script of a load, KEYS begin with `loader` and `loading`, the set of the drafts' names. ARGV[1] is the token.
REQUIRE_OWNER = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('another load took over') end\n"
CLEAR_DRAFTS = """
for _, draft in ipairs(redis.call('SMEMBERS', KEYS[2])) do redis.call('UNLINK', draft) end
redis.call('UNLINK', unpack(KEYS))
"""
# Further KEYS are deleted too.
BEGIN = CLEAR_DRAFTS + "redis.call('SET', KEYS[1], ARGV[1])"
# KEYS[3] is a draft, and further ARGV are its new keys and values in turn.
ADD = REQUIRE_OWNER + "redis.call('SADD', KEYS[2], KEYS[3])\nreturn redis.call('HSET', KEYS[3], unpack(ARGV, 2))"
# Further KEYS are `release`, then each kind's draft and live hash. Further ARGV are the drafts' sizes, then its fields.
SWITCH = (
    REQUIRE_OWNER
    + """
local kinds = (#KEYS - 3) / 2
for n = 1, kinds do
    if redis.call('HLEN', KEYS[2 + 2 * n]) ~= tonumber(ARGV[1 + n]) then
        return redis.error_reply('records were evicted during the load; set maxmemory-policy to noeviction')
    end
end
for n = 1, kinds do
    redis.call('UNLINK', KEYS[3 + 2 * n])  -- RENAME alone would free the old hash while readers wait
    if ARGV[1 + n] ~= '0' then redis.call('RENAME', KEYS[2 + 2 * n], KEYS[3 + 2 * n]) end
end
redis.call('HSET', KEYS[3], unpack(ARGV, 2 + kinds))
"""
)
# KEYS are `release` and the kind's hash. ARGV are the prefix of all keys, then the keys of the records.
# Redis evicts a whole hash or none of it, so a kind is lost if `release` calls it filled and it has no hash.
READ = """
local values, lost = {}, {}
for n = 2, #ARGV do values[n - 1] = redis.call('HGET', KEYS[2], ARGV[n]) or '' end
for kind in string.gmatch(redis.call('HGET', KEYS[1], 'filled') or '', '%S+') do
    if redis.call('EXISTS', ARGV[1] .. kind) == 0 then table.insert(lost, kind) end
end
return {redis.call('HGETALL', KEYS[1]), values, lost}
"""


class _Load:
    """Runs the scripts of one load, under its own token."""

    def __init__(self, client: Any, prefix: str) -> None:
        self._client = client
        self._prefix = prefix
        self._token = uuid4().hex

    def begin(self, kinds: Iterable[str]) -> None:
        """Take over from any other load, and delete its drafts: those in `loading`, and any others of these kinds."""
        self._run(BEGIN, map(_draft_name, kinds))

    def fill_draft(self, kind: str, pairs: Iterable[tuple[str, str]]) -> int:
        """Returns how many records the draft has."""
        return sum(self._run(ADD, [_draft_name(kind)], batch) for batch in flat_batches(pairs, BATCH))

    def switch(self, sizes: dict[str, int], fields: dict[str, Any]) -> None:
        """Make the drafts live, if they still have these sizes, and write `release`. A size of 0 empties a kind."""
        names = ["release"]
        for kind in sizes:
            names += [_draft_name(kind), kind]
        self._run(SWITCH, names, chain(sizes.values(), *fields.items()))

    def end(self) -> None:
        with suppress(RedisError, RedisClusterException):  # else the next load clears the drafts
            self._run(REQUIRE_OWNER + CLEAR_DRAFTS)

    def _run(self, script: str, names: Iterable[str] = (), arguments: Iterable[object] = ()) -> Any:
        keys = [self._prefix + name for name in ("loader", "loading", *names)]
        return self._client.eval(script, len(keys), *keys, self._token, *arguments)


class RedisStore(Store):
    cause_of_damage = "They were evicted or deleted: set maxmemory-policy to noeviction."

    def __init__(self, conn_id: str, database: str, lists: Sequence[Definition]) -> None:
        super().__init__(f"Redis (connection {conn_id})", lists)
        self.conn_id = conn_id
        self.prefix = f"covisit:{{{database}}}:"  # the braces put every key in one slot of a Redis Cluster
        self._client: Any = None
        self.live = RedisLiveData(self.name, self.prefix, self._connected)

    def discard_drafts(self) -> None:
        with self._connected() as client:
            client.eval(CLEAR_DRAFTS, 2, f"{self.prefix}loader", f"{self.prefix}loading")

    def _load(self, release: Release, records: Records, again: bool) -> None:
        coming = self._coming(release, records)
        self.release()  # refuses a newer format before anything is touched
        with self._connected() as client:
            load = _Load(client, self.prefix)
            load.begin(self.kinds)
            try:
                live = self.held()
                if live is None or not live.covers(coming) or again:
                    _replace(load, live, coming, records)
            finally:
                load.end()

    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        with self._connected() as client:
            flat, values, lost = client.eval(READ, 2, f"{self.prefix}release", self.prefix + kind, self.prefix, *keys)
        if not flat:
            return None, {}
        fields = {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
        held = self._held(fields)._replace(damaged=tuple(name.decode() for name in lost))
        return held, {key: value.decode() for key, value in zip(keys, values, strict=True) if value}

    def _keys(self, kind: str) -> list[str]:
        with self._connected() as client:
            return list({key.decode() for key, _ in client.hscan_iter(self.prefix + kind, count=BATCH)})

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if self.stays_connected:  # a client is a pool, which replaces the connections that it loses
                self._client = self._client or connect(self.conn_id)
                yield self._client
            else:
                with closing(connect(self.conn_id)) as client:
                    yield client
        except (RedisError, RedisClusterException) as error:
            raise StoreUnavailable(f"{self.name} is unavailable: {error}") from error


def _replace(load: _Load, live: Held | None, coming: Held, records: Records) -> None:
    live_kinds = live.kinds if live else []
    sizes = dict.fromkeys([*coming.kinds, *live_kinds], 0)
    for kind, pairs in records.items():
        sizes[kind] = load.fill_draft(kind, pairs)
    # An erasure loads a release from itself, which must not hide what it has lost.
    lost = live.damaged if live and live.release == coming.release else ()
    filled = [kind for kind in coming.kinds if sizes[kind] or kind in lost]
    load.switch(sizes, coming.fields | {"filled": " ".join(filled)})


def _draft_name(kind: str) -> str:
    return f"loading:{kind}"
