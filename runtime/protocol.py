"""uvicorn's HTTP protocol, which waits for a request for ever and takes any amount of headers, with limits on both."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ledger.errors import Refusal
from runtime import metrics
from runtime.asgi import problem

HEADER_SECONDS_MAX = 10.0
BODY_SECONDS_MAX = 10.0
HEADER_BYTES_MAX = 64 << 10


class BoundedProtocol(HttpToolsProtocol):
    _timer: asyncio.TimerHandle | None = None
    _in_headers = False
    _received = 0  # Since the last request's headers ended; it can include bytes of a body.
    _oversized = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received = len(data) + (self._received if self._in_headers else 0)
        super().data_received(data)
        if self._in_headers and self._received > HEADER_BYTES_MAX:
            self._refuse_size()
        # Any byte ends uvicorn's idle timer: a blank line too, or the rest of a body that was already refused.
        elif self._timer is None and (self._in_headers or self.cycle is None or self.cycle.response_complete):
            self._start_timer()
        # Most requests come whole, and are spared a timer.
        elif self._timer is None and self.cycle.more_body:
            self._timer = self.loop.call_later(BODY_SECONDS_MAX, self._time_out)

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def on_message_begin(self) -> None:
        self._in_headers = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._received > HEADER_BYTES_MAX:
            size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
            if size > HEADER_BYTES_MAX:
                self._oversized = True
                raise ValueError  # The only way to stop the parser. uvicorn then calls send_400_response.
        self._in_headers = False
        self._stop_timer()
        super().on_headers_complete()

    def send_400_response(self, msg: str) -> None:
        if self._oversized:
            self._refuse_size()
        else:
            super().send_400_response(msg)

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(HEADER_SECONDS_MAX, self._time_out)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _time_out(self) -> None:
        if self._in_headers:
            self._refuse(408, "headers_too_slow", f"The headers did not arrive within {HEADER_SECONDS_MAX:g} seconds.")
        elif self.cycle and self.cycle.more_body and not self.cycle.response_started:
            self._refuse(408, "body_too_slow", f"The body did not arrive within {BODY_SECONDS_MAX:g} seconds.")
        self.transport.close()

    def _refuse_size(self) -> None:
        self._refuse(431, "headers_too_large", f"The URL and headers are over {HEADER_BYTES_MAX >> 10} KiB.")

    def _refuse(self, status: int, code: str, detail: str) -> None:
        if self.transport.is_closing():
            return
        metrics.CUT_OFF.add(code)
        body = bytes(problem(Refusal(code, detail), status).body)
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/problem+json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
