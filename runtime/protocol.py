"""uvicorn's HTTP protocol, with limits on how long it waits for callers and how much it holds for them."""

import asyncio
import socket
from collections import OrderedDict
from collections.abc import Sequence
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from ledger.errors import Refusal
from runtime import metrics
from runtime.asgi import problem

HEADER_SECONDS_MAX = 10.0
BODY_SECONDS_MAX = 10.0
UNREAD_SECONDS_MAX = 60.0
HEADER_BYTES_MAX = 64 << 10
HEADERS_MAX = 200
PIPELINED_MAX = 16
UNFINISHED_BYTES_MAX = 64 << 20
_CONNECTION_BYTES = 16 << 10  # What a request costs in memory before any of its bytes.


class _Unfinished:
    """The requests that are still arriving. The slowest make room, so a crowd of them cannot shut out a prompt one."""

    def __init__(self) -> None:
        self._held: OrderedDict[BoundedProtocol, int] = OrderedDict()
        self._total = 0

    def grow(self, sender: "BoundedProtocol", size: int) -> None:
        self._held[sender] = self._held.get(sender, 0) + size
        self._total += size
        while self._total > UNFINISHED_BYTES_MAX:
            slowest = next(iter(self._held))
            self.release(slowest)
            slowest.refuse(503, "too_many_unfinished", "Too many requests are arriving slowly. Try again.")

    def release(self, sender: "BoundedProtocol") -> None:
        self._total -= self._held.pop(sender, 0)


_unfinished = _Unfinished()


class BoundedProtocol(HttpToolsProtocol):
    _timer: asyncio.TimerHandle | None = None
    _in_headers = False
    _framing = 0  # Bytes since the last headers or piece of a body ended: further headers, or trailers.
    _header_bytes = 0  # Roughly. They are kept while the body comes.
    _ahead: Sequence[RequestResponseCycle] = ()  # Requests that have another pipelined behind them.
    _oversized = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Only the kernel can tell a caller that reads its answer slowly from one that has stopped. macOS cannot.
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, option, int(UNREAD_SECONDS_MAX * 1000))
        self._start_timer(HEADER_SECONDS_MAX)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        # uvicorn tells only the last request, and lets the others fail when they answer.
        for cycle in self._ahead:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._framing += len(data)
        super().data_received(data)
        if self._framing > HEADER_BYTES_MAX or len(self.headers or ()) > HEADERS_MAX:
            self._refuse_size()
        # Any byte ends uvicorn's idle timer: a blank line too, or the rest of a body that was already refused.
        elif self._timer is None and (self._in_headers or self.cycle is None or self.cycle.response_complete):
            self._start_timer(HEADER_SECONDS_MAX)
        # Most requests come whole, and are spared a timer.
        elif self._timer is None and self.cycle.more_body:
            self._start_timer(BODY_SECONDS_MAX)
        if self._timer is not None:
            _unfinished.grow(self, len(data))

    def on_body(self, body: bytes) -> None:
        self._framing = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_timer()
        super().on_message_complete()

    def on_message_begin(self) -> None:
        self._in_headers = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        too_long = self._framing > HEADER_BYTES_MAX and self._has_long_headers()
        if too_long or len(self.headers) > HEADERS_MAX or len(self.pipeline) >= PIPELINED_MAX:
            self._oversized = True
            raise ValueError  # The only way to stop the parser. uvicorn then calls send_400_response.
        self._in_headers, self._header_bytes, self._framing = False, min(self._framing, HEADER_BYTES_MAX), 0
        if self.cycle and not self.cycle.response_complete:
            self._ahead = [each for each in (*self._ahead, self.cycle) if not each.response_complete]
        self._stop_timer()
        super().on_headers_complete()

    def _has_long_headers(self) -> bool:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers) > HEADER_BYTES_MAX

    def send_400_response(self, msg: str) -> None:
        if self._oversized:
            self._refuse_size()
        else:
            super().send_400_response(msg)

    def _start_timer(self, seconds: float) -> None:
        self._timer = self.loop.call_later(seconds, self._time_out)
        _unfinished.grow(self, _CONNECTION_BYTES + self._header_bytes)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            _unfinished.release(self)

    def _time_out(self) -> None:
        if self._in_headers:
            self.refuse(408, "headers_too_slow", f"The headers did not arrive within {HEADER_SECONDS_MAX:g} seconds.")
        elif self.cycle and self.cycle.more_body and not self.cycle.response_started:
            self.refuse(408, "body_too_slow", f"The body did not arrive within {BODY_SECONDS_MAX:g} seconds.")
        self.transport.close()

    def _refuse_size(self) -> None:
        self.refuse(
            431,
            "headers_too_large",
            f"The URL and headers are over {HEADER_BYTES_MAX >> 10} KiB, or {HEADERS_MAX} lines.",
        )

    def refuse(self, status: int, code: str, detail: str) -> None:
        if self.transport.is_closing():
            return
        metrics.CUT_OFF.add(code)
        # Otherwise the refusal would be taken for another request's answer, or for part of one.
        if not self.cycle or (self.cycle.response_complete if self._in_headers else self._is_unanswered()):
            self._write(status, code, detail)
        self.transport.close()

    def _is_unanswered(self) -> bool:
        return not (self.pipeline or self.cycle.response_started)

    def _write(self, status: int, code: str, detail: str) -> None:
        answer = problem(Refusal(code, detail), status)
        head = b"".join(b"%b: %b\r\n" % each for each in (*answer.raw_headers, (b"connection", b"close")))
        self.transport.write(
            b"HTTP/1.1 %d %b\r\n%b\r\n%b" % (status, HTTPStatus(status).phrase.encode(), head, bytes(answer.body))
        )
