"""Limits on a connection, which uvicorn lacks: how long a request's head may be, and how slowly it may come."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: The limit for the request line and the headers together.
MAX_HEAD_BYTES = 128 << 10
#: The time for a whole request to arrive, from its first byte.
REQUEST_SECONDS = 10.0
HEAD_TOO_LONG = f"The address and the headers are over {MAX_HEAD_BYTES:,} bytes."
_REFUSAL = (
    "HTTP/1.1 431 Request Header Fields Too Large\r\n"
    "content-type: text/plain; charset=utf-8\r\n"
    f"content-length: {len(HEAD_TOO_LONG)}\r\n"
    "connection: close\r\n"
    f"\r\n{HEAD_TOO_LONG}"
).encode()


class LimitedProtocol(HttpToolsProtocol):
    """The `on_` methods are httptools' callbacks."""

    #: Bytes that the parser may be holding: those since the last head, piece of a body or request ended.
    _buffered_bytes = 0
    _awaits_client = True
    _timeout: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Pools open connections ahead of need, so one that has sent nothing counts as idle."""
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timeout()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._awaits_client = True
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._buffered_bytes
            part = data[:room]
            data = data[room:]
            self._buffered_bytes += len(part)
            super().data_received(part)
            if self._buffered_bytes == MAX_HEAD_BYTES and not self.transport.is_closing():
                self.transport.write(_REFUSAL)
                self.transport.close()
        if self._awaits_client:
            self._start_timeout()

    def on_message_begin(self) -> None:
        self._awaits_client = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._buffered_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._buffered_bytes = 0
        self._cancel_timeout()
        # uvicorn times an idle connection from the end of an answer, but not if the answer came before the body did.
        self._awaits_client = self.cycle.response_complete
        super().on_message_complete()

    def shutdown(self) -> None:
        """Half a request is not waited for."""
        if self.cycle and self.cycle.more_body:
            self.transport.close()
        else:
            super().shutdown()

    def _start_timeout(self) -> None:
        if self._timeout is None:
            self._timeout = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)

    def _cancel_timeout(self) -> None:
        if self._timeout:
            self._timeout.cancel()
            self._timeout = None
