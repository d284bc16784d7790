"""Signing in to the console, and carrying out each of its forms once, whichever server gets it."""

import asyncio
import base64
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

import msgspec
from msgspec import Struct

from ledger.errors import Conflict, Refusal, Unauthenticated, Unavailable
from operations.context import Context
from store import sessions as store
from tenants import access
from tenants.access import Caller

LIFETIME = timedelta(hours=12)
_PATIENCE_SECONDS = 20


class _Ticket(Struct, array_like=True):
    """Sealed into the cookie. It holds the key's digest, never the key."""

    session_id: str
    csrf_token: str
    tenant_id: str | None
    digest: str


class Session(Struct, frozen=True):
    id: str
    csrf_token: str
    caller: Caller


class Notice(Struct, frozen=True):
    text: str
    secret: str | None = None


class Done(Struct, frozen=True):
    location: str
    notice: Notice


async def sign_in(context: Context, token: str) -> str:
    """The value of the session's cookie."""
    caller = await context.directory.authenticate(token)
    ticket = _Ticket(secrets.token_urlsafe(16), secrets.token_urlsafe(24), caller.tenant_id, access.digest(token))
    await context.database.run(store.begin, session=ticket.session_id, lifetime=LIFETIME)
    return base64.urlsafe_b64encode(context.sealer.seal(msgspec.json.encode(ticket), "session")).decode().rstrip("=")


async def resume(context: Context, cookie: str) -> Session:
    """The key is checked anew each time, so revoking it ends its sessions."""
    ended = Unauthenticated("signed_out", "The session has ended.")
    try:
        ticket = msgspec.json.decode(
            context.sealer.open(base64.urlsafe_b64decode(cookie + "=="), "session"), type=_Ticket
        )
    except (ValueError, Unavailable):
        raise ended from None
    if not await context.database.run(store.live, session=ticket.session_id):
        raise ended
    caller = await context.directory.recheck(ticket.tenant_id, ticket.digest)
    return Session(ticket.session_id, ticket.csrf_token, caller)


async def sign_out(context: Context, session: Session) -> None:
    await context.database.run(store.end, session=session.id)


async def once(context: Context, session: Session, submission_id: str, act: Callable[[], Awaitable[Done]]) -> str:
    """Where to go next. A repeat waits for the first to finish, and goes to the same place."""
    key = {"session": session.id, "id": submission_id}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not await context.database.run(store.claim, **key):
        for first in await context.database.run(store.submission, **key):
            if first.location:
                return first.location
        if time.monotonic() > deadline:
            raise Conflict("already_sent", "This form was sent before and has not finished. See the audit trail.")
        await asyncio.sleep(0.05)
    try:
        done = await act()
    except Refusal:
        await context.database.run(store.release, **key)
        raise
    notice = context.sealer.seal(msgspec.json.encode(done.notice), "notice", session.id)
    await context.database.run(store.finish, location=done.location, notice=notice, **key)
    return done.location


async def take_notice(context: Context, session: Session, submission_id: str) -> Notice | None:
    """Given once and then erased, since it may hold a new key."""
    for row in await context.database.run(store.take_notice, session=session.id, id=submission_id):
        return msgspec.json.decode(context.sealer.open(row.sealed_notice or b"", "notice", session.id), type=Notice)
    return None
