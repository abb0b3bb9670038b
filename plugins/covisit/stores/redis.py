"""The Redis store: one hash per kind, filled under another name and renamed by one script."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any
from uuid import uuid4

from airflow.providers.redis.hooks.redis import RedisHook
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError
from redis.retry import Retry

from covisit.stores.base import FORMAT, KINDS, Records, Release, Store, StoreUnavailable
from covisit.stores.connection import ANSWER_SECONDS, CONNECT_SECONDS, defined

BATCH = 500  # records per call: Redis serves no reader while a script runs

# A load owns the drafts while the key `loader` holds its token. The newest load takes them over at once, so a killed
# one never has to be waited for, and one that is still alive can no longer write.
# In each script KEYS are: loader, release, the three drafts, the three live hashes. ARGV[1] is the token.
OWNED = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return redis.error_reply('another load took over') end\n"
CLEAR = "redis.call('UNLINK', KEYS[1], KEYS[3], KEYS[4], KEYS[5])\n"
BEGIN = CLEAR + "redis.call('SET', KEYS[1], ARGV[1])"
ADD = OWNED + "return redis.call('HSET', KEYS[3 + ARGV[2]], unpack(ARGV, 3))"
SWITCH = (
    OWNED
    + """
for n = 0, 2 do
    if redis.call('HLEN', KEYS[3 + n]) ~= tonumber(ARGV[2 + n]) then
        return redis.error_reply('records were evicted during the load; set maxmemory-policy to noeviction')
    end
end
for n = 0, 2 do
    redis.call('UNLINK', KEYS[6 + n])  -- RENAME alone would free the old hash while readers wait
    if ARGV[2 + n] ~= '0' then redis.call('RENAME', KEYS[3 + n], KEYS[6 + n]) end
end
redis.call('HSET', KEYS[2], 'format', ARGV[5], 'release_id', ARGV[6], 'build_id', ARGV[7], 'ds', ARGV[8])
"""
)
READ = """
local values = {}
for n, key in ipairs(ARGV) do values[n] = redis.call('HGET', KEYS[2], key) or '' end
return {redis.call('HGETALL', KEYS[1]), values}
"""


class RedisStore(Store):
    def __init__(self, conn_id: str, database: str) -> None:
        self.conn_id = conn_id
        self.prefix = f"covisit:{{{database}}}:"  # the braces put every key in one slot of a Redis Cluster
        self.name = f"Redis (connection {conn_id})"

    def _load(self, release: Release, records: Records) -> None:
        names = ["loader", "release", *(f"loading:{kind}" for kind in KINDS), *KINDS]
        keys, token = [self.prefix + name for name in names], uuid4().hex
        self.release()  # refuses a newer format before anything is touched
        with self._connected() as client:

            def run(script: str, *arguments: object) -> Any:
                return client.eval(script, len(keys), *keys, token, *arguments)

            run(BEGIN)
            try:
                if self.release() != release:
                    counts = dict.fromkeys(KINDS, 0)
                    for kind, pairs in records.items():
                        counts[kind] = sum(run(ADD, KINDS.index(kind), *batch) for batch in _batches(pairs))
                    run(SWITCH, *counts.values(), FORMAT, *release)
            finally:
                with suppress(RedisError, RedisClusterException):  # else the next load clears them
                    run(OWNED + CLEAR)

    def _read(self, kind: str, keys: Sequence[str]) -> tuple[Release | None, dict[str, str]]:
        with self._connected() as client:
            flat, values = client.eval(READ, 2, f"{self.prefix}release", self.prefix + kind, *keys)
        if not flat:
            return None, {}
        fields = {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
        self._check_format(int(fields["format"]))
        release = Release(*(fields[name] for name in Release._fields))
        return release, {key: value.decode() for key, value in zip(keys, values, strict=True) if value}

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            with defined(self.conn_id, "redis://HOST:6379"):
                client = RedisHook(self.conn_id).get_conn()
            # The hook has no timeouts to give. A script that timed out may have run, so it is never sent again.
            client.get_connection_kwargs().update(socket_connect_timeout=CONNECT_SECONDS, socket_timeout=ANSWER_SECONDS)
            client.set_retry(Retry(NoBackoff(), 0))
            with closing(client):
                yield client
        except (RedisError, RedisClusterException) as error:
            raise StoreUnavailable(f"{self.name} is unavailable: {error}") from error


def _batches(pairs: Iterable[tuple[str, str]]) -> Iterator[list[str]]:
    flat = chain.from_iterable(pairs)
    while batch := list(islice(flat, 2 * BATCH)):
        yield batch
