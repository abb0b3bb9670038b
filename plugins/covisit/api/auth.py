"""Who may ask: a caller with the token or, if the server has none, one that addresses it by its own name."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import Scope

TOKEN_VARIABLE = "COVISIT_API_TOKEN"
#: The one path that anyone may ask for.
HEALTH_PATH = "/healthz"
_WRONG_HOST = (
    f"Without a token, the Host header must be localhost or an IP address. To use a name, set {TOKEN_VARIABLE}."
)
_WRONG_TOKEN = f"The token is missing or wrong. Send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`."


class Auth:
    def __init__(self, token: str | None, host: str) -> None:
        """`host` is the name that the server listens on."""
        self._token = token.encode(errors="surrogateescape") if token else None
        self._host = host.lower()

    def refusal(self, scope: Scope) -> JSONResponse | None:
        """The response to a request that is not allowed. None if it is."""
        if scope["path"] == HEALTH_PATH:
            return None
        headers = dict(scope["headers"])
        if not self._token:
            if _is_own_host(headers.get(b"host", b"localhost"), self._host):
                return None
            return JSONResponse({"detail": _WRONG_HOST}, 403)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token):
            return None
        return JSONResponse({"detail": _WRONG_TOKEN}, 401, {"WWW-Authenticate": "Bearer"})


@lru_cache(16)
def _is_own_host(header: bytes, own_name: str) -> bool:
    """A web page can point its own name at loopback (DNS rebinding), but its requests then carry that name."""
    try:
        name = urlsplit(f"//{header.decode()}").hostname or ""
        if name not in ("localhost", own_name):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
