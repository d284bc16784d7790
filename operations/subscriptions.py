"""Where a tenant's changes are posted, and the secrets that sign them."""

import base64
import contextlib
import secrets
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from pydantic import AfterValidator, Field, StrictBool, StringConstraints
from typing_extensions import TypedDict
from yarl import URL

from ledger.errors import Conflict, Invalid, NotFound
from operations import paging
from operations.context import Context
from operations.inputs import Input, web_address
from operations.journal import audit
from operations.paging import Page
from operations.tenancy import refuse_if_closed
from runtime.addresses import may_reach
from store import subscriptions as store
from store.database import Connection
from tenants.access import Caller
from tenants.sealing import Sealer

PER_TENANT_MAX = 10
ATTEMPTS_DEFAULT, ATTEMPTS_MAX = 24, 50  # With the default base of five seconds, 24 span nearly three days.


def _endpoint(url: str) -> str:
    with contextlib.suppress(ValueError):
        # Unlike a gateway's base URL, it may have a query.
        web_address(url.replace("?", "/"))
        if "#" not in url and URL(url).host:
            return url
    raise ValueError("must be an http or https URL in ASCII, with no user or fragment")


class SubscriptionSettings(Input):
    url: Annotated[str, StringConstraints(max_length=2000), AfterValidator(_endpoint)]
    max_attempts: Annotated[int, Field(strict=True, ge=1, le=ATTEMPTS_MAX)] = ATTEMPTS_DEFAULT
    rotate_secret: StrictBool = Field(False, description="The old secret goes on signing beside the new for a day.")


class SubscriptionView(TypedDict):
    name: str
    url: str
    max_attempts: int
    status: Literal["ok", "retrying", "failing"]
    last_error: str | None
    behind_since: datetime | None
    has_failed_deliveries: bool
    created_at: datetime


class SavedSubscription(SubscriptionView):
    secret: str


class Target(msgspec.Struct):
    """What is sealed. The URL may hold a token."""

    url: str
    signing: list[str]  # The secret and, after a rotation, the one before it.


def _view(context: Context, row: store.Standing) -> SubscriptionView:
    return {
        "name": row.name,
        "url": open_target(context.sealer, row).url,
        "max_attempts": row.max_attempts,
        "status": "failing" if row.failures else "retrying" if row.has_pending else "ok",
        "last_error": row.last_error,
        "behind_since": row.behind_since,
        "has_failed_deliveries": row.has_failed,
        "created_at": row.created_at,
    }


def open_target(sealer: Sealer, row: store.SubscriptionRow) -> Target:
    return msgspec.json.decode(sealer.open(row.sealed_secrets, "subscription", row.tenant_id, row.name), type=Target)


async def find(connection: Connection, tenant_id: str, name: str) -> store.Standing:
    for row in await store.named(connection, tenant=tenant_id, name=name):
        return row
    raise NotFound("subscription_not_found", "There is no such subscription.")


async def save(
    context: Context, caller: Caller, tenant_id: str, name: str, settings: SubscriptionSettings
) -> tuple[SavedSubscription, bool]:
    """Also says whether it is new. A new one is told of the changes that come after it."""
    await context.admit(caller, "admin", tenant_id)
    host = _checked_host(context, settings.url)
    async with context.journal.locked(tenant_id) as connection:
        if old := await store.named(connection, tenant=tenant_id, name=name):
            signing = open_target(context.sealer, old[0]).signing
        else:
            signing = []
            await _require_room(connection, tenant_id)
        if settings.rotate_secret or not old:
            signing = ["whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(), *signing[:1]]
        await store.save(
            connection,
            tenant=tenant_id,
            name=name,
            max_attempts=settings.max_attempts,
            sealed=context.sealer.seal(
                msgspec.json.encode(Target(settings.url, signing)), "subscription", tenant_id, name
            ),
            rotated=settings.rotate_secret,
        )
        # The rest of the URL may hold a token.
        detail = {"subscription": name, "host": host, "rotated": settings.rotate_secret}
        await audit(connection, caller, tenant_id, "subscription.saved", None, **detail)
        return {**_view(context, await find(connection, tenant_id, name)), "secret": signing[0]}, not old


def _checked_host(context: Context, url: str) -> str:
    """Only an early word for an address that is spelt out. The check that counts is made on connecting."""
    host = URL(url).host or ""
    with contextlib.suppress(ValueError):
        if not may_reach(host, context.notify_allowed_networks):
            raise Invalid(
                "address_not_allowed", f"url: {host} is not public, nor in TILLWATCH_NOTIFY_ALLOWED_NETWORKS."
            )
    return host


async def _require_room(connection: Connection, tenant_id: str) -> None:
    await refuse_if_closed(connection, tenant_id)
    if len(await store.of_tenant(connection, tenant=tenant_id, after="", limit=PER_TENANT_MAX)) == PER_TENANT_MAX:
        raise Conflict("too_many_subscriptions", f"A tenant can have {PER_TENANT_MAX} subscriptions.")


async def get(context: Context, caller: Caller, tenant_id: str, name: str) -> SubscriptionView:
    await context.admit(caller, "operator", tenant_id)
    async with context.database.connect() as connection:
        return _view(context, await find(connection, tenant_id, name))


async def page(
    context: Context, caller: Caller, tenant_id: str, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[SubscriptionView]:
    await context.admit(caller, "operator", tenant_id)
    after = paging.place_of(cursor, str, "")
    rows = await context.database.run(store.of_tenant, tenant=tenant_id, after=after, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.name)
    return {"items": [_view(context, row) for row in shown], "next_cursor": next_cursor}


async def delete(context: Context, caller: Caller, tenant_id: str, name: str) -> None:
    await context.admit(caller, "admin", tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        await find(connection, tenant_id, name)
        await store.delete(connection, tenant=tenant_id, name=name)
        await audit(connection, caller, tenant_id, "subscription.deleted", subscription=name)
