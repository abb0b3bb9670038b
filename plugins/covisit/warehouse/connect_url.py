"""The URL of a Spark Connect connection, and whether the server that it names can be reached."""

import ipaddress
import socket
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlparse

from covisit.warehouse.passwords import password_of

_USUAL_PORT = 15002
_ANSWER_SECONDS = 10


@dataclass(frozen=True)
class ConnectServer:
    host: str
    port: int
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    uses_tls: bool = False

    @classmethod
    def of(cls, connection: Any) -> "ConnectServer":
        """From an Airflow connection. Without `use_ssl`, TLS is used only if a password would leave the machine."""
        address = urlparse(f"//{(connection.host or '').removeprefix('sc://')}")
        host = address.hostname or ""
        password = password_of(connection)
        use_ssl = connection.extra_dejson.get("use_ssl")
        tls_by_default = bool(password) and not _is_loopback(host)
        uses_tls = tls_by_default if use_ssl is None else str(use_ssl).lower() == "true"
        port = connection.port or address.port or _USUAL_PORT
        return cls(host, port, connection.login, password, uses_tls)

    @property
    def url(self) -> str:
        """pyspark turns TLS on for any `token`. So without TLS, the password goes in the header that a token sets."""
        params = {"user_id": self.user, "use_ssl": str(self.uses_tls).lower()}
        if self.password and self.uses_tls:
            params["token"] = self.password
        elif self.password:
            params["authorization"] = f"Bearer {self.password}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        options = "".join(f";{key}={quote(value, safe='')}" for key, value in params.items() if value)
        return f"sc://{host}:{self.port}/{options}"

    def require_answer(self) -> None:
        """Raise ConnectionError at once, where Spark's client would try for minutes and then not say why."""
        where = f"{self.host}:{self.port}"
        try:
            link = socket.create_connection((self.host, self.port), _ANSWER_SECONDS)
        except OSError as error:
            raise ConnectionError(f"Spark Connect does not answer at {where}: {error}") from None
        with link:
            if self.uses_tls and _lacks_tls(link, self.host):
                raise ConnectionError(
                    f"Spark Connect at {where} has no TLS. Give it TLS, or on a network that you trust, "
                    'set "use_ssl": false in the connection\'s extra.'
                )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _lacks_tls(link: socket.socket, host: str) -> bool:
    """Whether it answers a TLS greeting with something else. Any other fault is left to gRPC, which has its own CAs."""
    try:
        ssl.create_default_context().wrap_socket(link, server_hostname=host).close()
    except OSError as error:
        return getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
    return False
