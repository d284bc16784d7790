"""The operator console: server-rendered pages over `operations`."""

import contextlib
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.errors import Refusal
from operations.context import Context
from runtime.discovery import exports
from tillwatch.console.rendering import render, url
from tillwatch.console.visits import no_such_page

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_console(context: Context) -> ASGIApp:
    pages = Starlette(
        routes=[
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            *(route for routes in exports("tillwatch.console.pages", "ROUTES") for route in routes),
        ],
        exception_handlers={Refusal: _refused, HTTPException: _refused},
    )
    pages.router.redirect_slashes = False
    pages.state.context = context

    async def console(scope: Scope, receive: Receive, send: Send) -> None:
        caching = "no-cache" if scope["path"].startswith(url("static", "")) else "no-store"

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        with contextlib.suppress(ClientDisconnect):
            await pages(scope, receive, send_guarded)

    return console


async def _refused(_request: Request, error: Exception) -> Response:
    refusal = error if isinstance(error, Refusal) else no_such_page()
    return render("refusal", refusal.status, refusal=refusal)
