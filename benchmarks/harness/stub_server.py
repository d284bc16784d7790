"""The stub Stripe's process. It checks no credentials and keeps no books: only which payments were captured."""

import asyncio
import json
import sys
import time
from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import httptools
import uvloop

from benchmarks.harness import stripe_objects
from benchmarks.harness.stripe_objects import PAYMENTS_PER_SECOND

_INTENTS = "/v1/payment_intents"
_EMPTY_LISTS = {"/v1/events", "/v1/refunds", "/v1/disputes", "/v1/checkout/sessions"}
_LIST = b'{"object": "list", "url": "%b", "data": [%b], "has_more": %b}'
_HEAD = b"HTTP/1.1 %d %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_Answer = tuple[HTTPStatus, bytes]


@dataclass(frozen=True, kw_only=True)
class StubSettings:
    port: int
    payments: int
    first_created: int
    status: str
    latency_seconds: float
    lists: bool


class _Gateway:
    def __init__(self, settings: StubSettings) -> None:
        self.settings = settings
        self._tags_of_captured: dict[int, bytes] = {}
        self._reset()

    def _reset(self) -> None:
        self._requests: Counter[str] = Counter()
        self._first_at: float = 0.0
        self._capture_at: float = 0.0

    def control(self, path: str) -> _Answer:
        if path == "/_reset":
            self._reset()
        stats = {"requests": self._requests, "first_request_at": self._first_at, "last_capture_at": self._capture_at}
        return HTTPStatus.OK, json.dumps(stats).encode()

    def answer(self, path: str, query: str, form: bytes) -> _Answer:
        self._first_at = self._first_at or time.monotonic()
        if path.startswith(f"{_INTENTS}/pi_"):
            payment, _, action = path.removeprefix(f"{_INTENTS}/pi_").partition("/")
            if not action:
                return self._ok("read", self._intent(int(payment), "latest_charge" in query))
            if action == "capture":
                return self._capture(int(payment), dict(parse_qsl(form.decode())))
        if path == _INTENTS and self.settings.lists:
            return self._ok("list", self._list(dict(parse_qsl(query)), "latest_charge" in query))
        if path in _EMPTY_LISTS:
            return self._ok(path, _LIST % (path.encode(), b"", b"false"))
        if path == "/v1/account":
            return self._ok(path, b'{"id": "acct_%016d", "object": "account"}' % self.settings.port)
        return self._refuse(f"404 {path}", HTTPStatus.NOT_FOUND, "resource_missing")

    def _ok(self, kind: str, body: bytes) -> _Answer:
        self._requests[kind] += 1
        return HTTPStatus.OK, body

    def _refuse(self, kind: str, status: HTTPStatus, code: str) -> _Answer:
        self._requests[kind] += 1
        return status, json.dumps({"error": {"type": "invalid_request_error", "code": code, "message": code}}).encode()

    def _intent(self, number: int, expand: bool) -> bytes:
        tags = self._tags_of_captured.get(number)
        status = self.settings.status if tags is None else "succeeded"
        return stripe_objects.payment_intent(
            number, self.settings.first_created, status, expand=expand, tags=tags or b""
        )

    def _capture(self, number: int, form: dict[str, str]) -> _Answer:
        if number in self._tags_of_captured:
            return self._refuse("double capture", HTTPStatus.BAD_REQUEST, "payment_intent_unexpected_state")
        self._capture_at = time.monotonic()
        self._tags_of_captured[number] = "".join(
            f", {json.dumps(name.removeprefix('metadata[').removesuffix(']'))}: {json.dumps(value)}"
            for name, value in form.items()
            if name.startswith("metadata[")
        ).encode()
        return self._ok("capture", self._intent(number, "latest_charge" in form.values()))

    def _list(self, query: dict[str, str], expand: bool) -> bytes:
        def first_at(bound: str, later: int = 0) -> list[int]:
            if bound not in query:
                return []
            return [(int(query[bound]) + later - self.settings.first_created) * PAYMENTS_PER_SECOND]

        cursor = [int(query["starting_after"].removeprefix("pi_"))] if "starting_after" in query else []
        start = max([0, *first_at("created[gte]"), *first_at("created[gt]", 1)])
        stop = min([self.settings.payments, *first_at("created[lt]"), *first_at("created[lte]", 1), *cursor])
        newest_first = range(start, stop)[::-1]
        page = newest_first[: min(100, int(query.get("limit", 10)))]
        rows = b", ".join(self._intent(number, expand) for number in page)
        return _LIST % (_INTENTS.encode(), rows, b"true" if len(page) < len(newest_first) else b"false")


class _Protocol(asyncio.Protocol):
    def __init__(self, gateway: _Gateway) -> None:
        self._gateway = gateway
        self._parser = httptools.HttpRequestParser(self)
        self._url = self._body = b""

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, chunk: bytes) -> None:
        self._url += chunk

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk

    def on_message_complete(self) -> None:
        path, _, query = self._url.decode().partition("?")
        form, self._url, self._body = self._body, b"", b""
        if path.startswith("/_"):
            self._send(self._gateway.control(path))
        elif latency := self._gateway.settings.latency_seconds:
            asyncio.get_running_loop().call_later(latency, self._send, self._gateway.answer(path, query, form))
        else:
            self._send(self._gateway.answer(path, query, form))

    def _send(self, answer: _Answer) -> None:
        status, body = answer
        if not self._transport.is_closing():
            self._transport.write(_HEAD % (status, status.phrase.encode(), len(body)) + body)


async def _serve(settings: StubSettings) -> None:
    gateway, loop = _Gateway(settings), asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Protocol(gateway), "127.0.0.1", settings.port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(StubSettings(**json.loads(sys.argv[1]))))
