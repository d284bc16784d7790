"""What every API request passes first: who is calling, and bounds on the query and the body."""

import contextlib

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.errors import Refusal, Unauthenticated
from operations.context import Context
from runtime.asgi import check_json, problem, read_body
from tillwatch.api.queries import KnownQueries

BODY_BYTES_MAX = 4 << 20
_PUBLIC = ("/healthz", "/readyz", "/openapi.json")


class Gate:
    def __init__(self, app: ASGIApp, context: Context, queries: KnownQueries) -> None:
        self._app = app
        self._context = context
        self._queries = queries

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["context"] = self._context
        with contextlib.suppress(ClientDisconnect):
            try:
                if scope["path"] not in _PUBLIC and not scope["path"].startswith("/webhooks/"):
                    receive = await self._admit(scope, receive)
            except Refusal as refusal:
                await problem(refusal)(scope, receive, send)
            else:
                await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive) -> Receive:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("unauthenticated", "Send a key in the header Authorization: Bearer KEY.")
        caller = scope["caller"] = await self._context.directory.authenticate(token.strip())
        # Before the body is judged, so that another tenant's path is a 404 whatever is sent to it.
        if scope["path"].startswith("/v1/tenants/"):
            caller.require("read", scope["path"].split("/")[3])
        if scope["query_string"]:
            self._queries.check(scope)
        if scope["method"] == "GET":
            return receive
        body = await read_body(receive, headers.get("content-length"), BODY_BYTES_MAX)
        if body:
            check_json(body)
        # Every body here is JSON, and `curl -d` labels it a form. No cookie is honoured, so the label guards nothing.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay
