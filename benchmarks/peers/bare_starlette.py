"""The ceiling for a webhook endpoint: it verifies and parses, and stores nothing."""

import hmac
import json
import os
import time

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_SECRET = os.environ["WEBHOOK_SECRET"].encode()
_TOLERANCE_SECONDS = 300


async def receive(request: Request) -> Response:
    body = await request.body()
    header = dict(part.split("=", 1) for part in request.headers["stripe-signature"].split(","))
    expected = hmac.digest(_SECRET, b"%b.%b" % (header["t"].encode(), body), "sha256").hex()
    if not hmac.compare_digest(expected, header["v1"]) or time.time() - int(header["t"]) > _TOLERANCE_SECONDS:
        return Response(status_code=400)
    return Response(status_code=200 if json.loads(body)["id"] else 400)


app = Starlette(routes=[Route("/webhooks", receive, methods=["POST"])])
