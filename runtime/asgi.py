"""The HTTP plumbing that the webhook endpoint and the API share."""

import json
import re
from collections import Counter
from http import HTTPStatus
from itertools import accumulate

import msgspec
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive

from ledger.errors import Refusal, TooLarge

JSON_DEPTH_MAX, JSON_VALUES_MAX = 32, 50_000
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Malformed(Refusal):
    status = 400


def problem(refusal: Refusal, status: int | None = None) -> Response:
    """An RFC 9457 problem document."""
    status = status or refusal.status
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": refusal.code,
        "detail": refusal.detail,
    }
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status)
    return Response(msgspec.json.encode(document), status, headers, "application/problem+json")


async def read_body(receive: Receive, declared_length: str | None, limit: int) -> bytes:
    """A sender that is too slow is cut off by `runtime.protocol`."""
    size = int(declared_length or 0)
    chunks, received = [], 0
    while size <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size = received = received + len(chunks[-1])
        if size <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise TooLarge("body_too_large", f"The body is over the limit of {limit >> 20} MiB.")


def check_json(body: bytes) -> None:
    """Python's parser would take NaN, half a surrogate pair, and the last of two amounts."""
    _check_extent(body)
    try:
        msgspec.json.decode(body)
        json.loads(body, object_pairs_hook=_refuse_repeats)
    except ValueError as error:
        raise Malformed("invalid_json", f"The body is not JSON in UTF-8: {error}.") from None


def _check_extent(body: bytes) -> None:
    """Before parsing, since 4 MiB of tiny values would take a hundred times that in memory, and stall the process."""
    if body.count(b"[") + body.count(b"{") <= JSON_DEPTH_MAX and len(body) < JSON_VALUES_MAX:
        return
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value has two texts at most: its key and itself.
    outline, texts = re.subn(rb'"[^"]*"', b"", unescaped, count=2 * JSON_VALUES_MAX)
    if texts < 2 * JSON_VALUES_MAX:
        brackets = outline.translate(None, _NOT_BRACKETS)[: 2 * JSON_VALUES_MAX]
        if max(accumulate(1 if each in b"[{" else -1 for each in brackets), default=0) > JSON_DEPTH_MAX:
            raise Malformed("invalid_json", f"The body is nested too deeply: over {JSON_DEPTH_MAX} levels.")
        if sum(map(outline.count, b",[{")) < JSON_VALUES_MAX:
            return
    raise TooLarge("body_too_large", f"The body holds over {JSON_VALUES_MAX:,} values. Send it in parts.")


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Malformed("invalid_json", f"The body has the key {name[:60]!a} more than once in one object.")
