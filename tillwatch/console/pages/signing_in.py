"""Signing in with a key or the admin token, and out again."""

import secrets

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.errors import Forbidden, Unauthenticated
from operations import sessions
from operations.context import Context
from tillwatch.console.rendering import ROOT, redirect, render, url, within_console
from tillwatch.console.visits import COOKIE, Visit, page, posted

# There is no session yet to hold the form's token, so a cookie of its own does.
_FORM_COOKIE = "tillwatch_sign_in"


async def sign_in(request: Request) -> Response:
    if request.method != "POST":
        return _form(request)
    try:
        values = await posted(request, request.cookies.get(_FORM_COOKIE, ""))
        cookie = await sessions.sign_in(request.app.state.context, values.get("key", "").strip())
    except (Forbidden, Unauthenticated) as refusal:
        return _form(request, refusal.status, refusal.detail)
    return _with_cookie(request, redirect(within_console(request.query_params.get("next"), url())), COOKIE, cookie)


def _form(request: Request, status: int = 200, fault: str | None = None) -> Response:
    kept = request.cookies.get(_FORM_COOKIE, "")
    token = kept if kept.isascii() and kept.isalnum() else secrets.token_hex(16)
    return _with_cookie(request, render("sign_in", status, csrf_token=token, fault=fault), _FORM_COOKIE, token)


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    context: Context = request.app.state.context
    secure = context.directory.public_url.startswith("https:") or request.scope["scheme"] == "https"
    # Lax, so that a link in an alert opens signed in. No GET changes anything.
    response.set_cookie(name, value, path=ROOT, secure=secure, httponly=True, samesite="lax")
    return response


async def sign_out(visit: Visit) -> Response:
    await posted(visit.request, visit.session.csrf_token)
    await sessions.sign_out(visit.context, visit.session)
    response = redirect(url("sign-in"))
    response.delete_cookie(COOKIE, path=ROOT)
    return response


async def _sign_out_or_go_home(visit: Visit) -> Response:
    return await sign_out(visit) if visit.request.method == "POST" else redirect(url())


ROUTES = [
    Route("/sign-in", sign_in, methods=["GET", "POST"]),
    page("/sign-out", _sign_out_or_go_home, methods=["GET", "POST"]),
]
