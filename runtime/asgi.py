"""The HTTP plumbing that the webhook endpoint and the API share."""

import asyncio
import json
from collections import Counter
from http import HTTPStatus

import msgspec
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive

from ledger.errors import Refusal, TooLarge

BODY_SECONDS_MAX = 10


class TooSlow(Refusal):
    status = 408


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
    headers = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "2"}}.get(status)
    return Response(msgspec.json.encode(document), status, headers, "application/problem+json")


async def read_body(receive: Receive, declared_length: str | None, limit: int) -> bytes:
    size = int(declared_length or 0)
    try:
        async with asyncio.timeout(BODY_SECONDS_MAX):
            chunks, received = [], 0
            while size <= limit:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                chunks.append(message.get("body", b""))
                size = received = received + len(chunks[-1])
                if size <= limit and not message.get("more_body"):
                    return b"".join(chunks)
    except TimeoutError:
        raise TooSlow("body_too_slow", f"The body did not arrive within {BODY_SECONDS_MAX} seconds.") from None
    raise TooLarge("body_too_large", f"The body is over the limit of {limit >> 20} MiB.")


def check_json(body: bytes) -> None:
    """Python's parser would take NaN, half a surrogate pair, and the last of two amounts."""
    try:
        msgspec.json.decode(body)
        json.loads(body, object_pairs_hook=_refuse_repeats)
    except RecursionError:
        raise Malformed("invalid_json", "The body is nested too deeply.") from None
    except ValueError as error:
        raise Malformed("invalid_json", f"The body is not JSON in UTF-8: {error}.") from None


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Malformed("invalid_json", f"The body has the key {name[:60]!a} more than once in one object.")
