"""A Redis client from an Airflow connection.

The provider's hook cannot make it. It ignores rediss:// and the URL's database, needs a port, takes the text "false"
for true and has no timeouts, and its older releases cannot reach a cluster.
"""

from typing import Any

from airflow.providers.redis.hooks.redis import RedisHook
from pydantic import TypeAdapter, ValidationError
from redis import Redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.retry import Retry

from covisit.stores.connection import ANSWER_SECONDS, CONNECT_SECONDS, explain_if_undefined
from covisit_spark.errors import CovisitError

DEFAULT_PORT = 6379
_TLS_EXTRAS = ("ssl_cert_reqs", "ssl_ca_certs", "ssl_keyfile", "ssl_certfile")
_FLAG = TypeAdapter(bool)


def connect(conn_id: str) -> Any:
    """A `Redis`, or with the extra `cluster` a `RedisCluster`. It reads the extras that the provider does."""
    with explain_if_undefined(conn_id, "redis://HOST:6379"):
        connection = RedisHook.get_connection(conn_id)
    extra = connection.extra_dejson
    has_password = str(connection.password).lower() not in ("none", "false", "")
    options: dict[str, Any] = {
        "host": connection.host or "localhost",
        "port": connection.port or DEFAULT_PORT,
        "username": connection.login or None,
        "password": connection.password if has_password else None,
        "socket_connect_timeout": CONNECT_SECONDS,
        "socket_timeout": ANSWER_SECONDS,
        "retry": Retry(NoBackoff(), 0),  # a script that timed out may have run, so it is never sent again
    }
    if connection.conn_type == "rediss" or _extra_flag(conn_id, extra, "ssl"):
        options |= _tls_options(conn_id, extra)
    database = _database_number(conn_id, connection.schema, extra.get("db"))
    if not _extra_flag(conn_id, extra, "cluster"):
        return Redis(db=database, **options)
    if database:
        raise CovisitError(f"The connection {conn_id} names database {database}, but a cluster has only 0. Remove it.")
    return RedisCluster(startup_nodes=_startup_nodes(conn_id, extra.get("startup_nodes")), **options)


def _tls_options(conn_id: str, extra: dict[str, Any]) -> dict[str, Any]:
    options = {name: extra[name] for name in _TLS_EXTRAS if extra.get(name)}
    if "ssl_check_hostname" in extra:
        options["ssl_check_hostname"] = _extra_flag(conn_id, extra, "ssl_check_hostname")
    return options | {"ssl": True}


def _extra_flag(conn_id: str, extra: dict[str, Any], name: str) -> bool:
    try:
        return _FLAG.validate_python(extra.get(name) or False)
    except ValidationError:
        raise CovisitError(f"The connection {conn_id} has {name}={extra[name]}. Give true or false.") from None


def _database_number(conn_id: str, in_path: object, in_extra: object) -> int:
    named = {str(number) for number in (in_path, in_extra) if number not in (None, "")}
    if len(named) > 1 or not all(number.isdecimal() for number in named):
        raise CovisitError(f"The connection {conn_id} must name one database, by number: redis://HOST:6379/2")
    return int(named.pop()) if named else 0


def _startup_nodes(conn_id: str, given: object) -> list[ClusterNode]:
    nodes = []
    for address in str(given).split(",") if given else ():
        host, _, port = address.strip().partition(":")
        if not isinstance(given, str) or not host or (port and not port.isdecimal()):
            raise CovisitError(f"The connection {conn_id} must give startup_nodes as HOST:PORT,HOST:PORT.")
        nodes.append(ClusterNode(host, int(port or DEFAULT_PORT)))  # type: ignore[no-untyped-call]
    return nodes
