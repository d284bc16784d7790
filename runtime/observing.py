"""What is recorded of each request: its id, its counts and, if it was refused, a log line."""

import itertools
import re
import secrets
import time

import msgspec
import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.names import is_slug
from runtime import logs, metrics

_CALLERS_ID = re.compile(rb"[\w.-]{8,64}")
_AREAS = {"webhooks": "webhooks", "v1": "api", "console": "console"}
_LINES_PER_SECOND = 50  # Anyone can be refused, and must not be able to fill the disk that way.
_PROBLEM = (b"content-type", b"application/problem+json")

log = structlog.get_logger()


class _Answer:
    """Stands in for `send`."""

    __slots__ = ("_is_problem", "_request_id", "_send", "code", "status")

    def __init__(self, send: Send, request_id: bytes) -> None:
        self._send, self._request_id, self._is_problem = send, request_id, False
        self.status, self.code = 499, ""  # The caller left before there was an answer.

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self._request_id)]
            self._is_problem = self.status >= 400 and _PROBLEM in message["headers"]
        elif self._is_problem and message.get("body"):
            self.code = msgspec.json.decode(message["body"])["code"]
        await self._send(message)


class Observer:
    def __init__(self, app: ASGIApp, *, log_all: bool) -> None:
        self._app = app
        self._log_all = log_all
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._numbers = itertools.count()
        self._second, self._lines = 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, request_id = time.perf_counter(), self._request_id(scope)
        logs.request_fields.set(fields := {"request_id": request_id.decode()})
        answer = _Answer(send, request_id)
        try:
            await self._app(scope, receive, answer.send)
        except Exception:
            log.exception("request failed")
        finally:
            self._record(scope, answer, time.perf_counter() - began)
            fields.clear()
        return None

    def _request_id(self, scope: Scope) -> bytes:
        for name, value in scope["headers"]:
            if name == b"x-request-id" and _CALLERS_ID.fullmatch(value):
                return bytes(value)
        return self._id_format % next(self._numbers)

    def _record(self, scope: Scope, answer: _Answer, seconds: float) -> None:
        area = _AREAS.get(scope["path"][1:].partition("/")[0], "other")
        metrics.REQUESTS.add(area, str(answer.status))
        if area == "webhooks" and answer.status < 300:
            metrics.ACKNOWLEDGEMENTS.observe(seconds)
        elif area == "webhooks":
            metrics.REJECTIONS.add(str(answer.status), answer.code or "other")
        if self._log_all or (answer.status >= 400 and self._may_log()):
            # The route's pattern, never the path: that can hold a webhook token or a customer's name.
            named = scope.get("path_params", {})
            log.info(
                "request",
                method=scope["method"],
                area=area,
                route=getattr(scope.get("route"), "path", None) or None,
                status=answer.status,
                code=answer.code or None,
                ms=round(seconds * 1000, 1),
                **{name: named[name] for name in ("tenant", "account") if is_slug(named.get(name, ""))},
            )

    def _may_log(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._lines = second, 0
        self._lines += 1
        return self._lines <= _LINES_PER_SECOND
