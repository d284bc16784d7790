"""Platforms: one key and one webhook endpoint for many tenants' accounts. All of it needs the admin token."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec.structs import replace
from pydantic import AfterValidator, Field, StringConstraints
from typing_extensions import TypedDict

from gateways.contract import check_fields
from gateways.registry import GATEWAYS
from ledger.errors import Conflict, Invalid
from ledger.snapshots import Mode
from operations import accounts, paging
from operations.context import Context
from operations.inputs import AccountSettings, Input, Secret, Slug, web_address
from operations.paging import Page
from store import platforms as store
from store.platforms import PlatformRow
from tenants import platforms
from tenants.access import Caller
from tenants.accounts import Secrets

_WITH_PLATFORMS = [name for name, client in GATEWAYS.items() if client.spec.connected_account]


class PlatformSettings(Input):
    """A field that is left out keeps its value."""

    gateway: Slug
    mode: Mode
    credentials: dict[Slug, Secret] | None = None
    webhook_secrets: Annotated[list[Secret], Field(max_length=10)] | None = None
    base_url: Annotated[str, StringConstraints(max_length=500), AfterValidator(web_address)] | None = None


class PlatformView(TypedDict):
    id: str
    gateway: str
    mode: Mode
    webhook_url: str
    event_types: tuple[str, ...]
    webhook_secret_count: int
    base_url: str | None
    rejected_at: datetime | None
    rejection: str | None
    created_at: datetime


async def save(
    context: Context, caller: Caller, platform_id: str, settings: PlatformSettings
) -> tuple[PlatformView, bool]:
    """The platform, and whether it is new. Makes no gateway call."""
    caller.require("owner", None)
    if settings.gateway not in _WITH_PLATFORMS:
        raise Invalid("invalid_request", f"gateway: must be one of {', '.join(_WITH_PLATFORMS)}")
    async with context.database.transaction() as connection:
        await store.lock(connection, id=platform_id)
        before = next(iter(await store.platform(connection, id=platform_id)), None)
        row = _amended(context, platform_id, before, settings)
        await store.save(connection, platforms=[row])
    if settings.credentials is not None or "base_url" in settings.model_fields_set:
        await _save_linked_accounts(context, caller, row)
    return _view(context, row), before is None


def _amended(context: Context, platform_id: str, before: PlatformRow | None, settings: PlatformSettings) -> PlatformRow:
    if before and (before.gateway, before.mode) != (settings.gateway, settings.mode):
        raise Conflict("platform_is_fixed", "A platform keeps its gateway and mode, as its accounts do. Add another.")
    kept = platforms.unseal(context.sealer, before) if before else Secrets({}, [], "")
    secrets = replace(kept, **settings.model_dump(include={"credentials", "webhook_secrets"}, exclude_none=True))
    row = PlatformRow(
        id=platform_id,
        gateway=settings.gateway,
        mode=settings.mode,
        sealed_secrets=platforms.seal(context.sealer, secrets, platform_id),
        base_url=before.base_url if before and "base_url" not in settings.model_fields_set else settings.base_url,
        created_at=before.created_at if before else datetime.now(UTC),
    )
    spec = GATEWAYS[row.gateway].spec
    try:
        own_fields = [field for field in spec.credentials if field.name != spec.connected_account]
        check_fields("credentials", secrets.credentials, own_fields)
        platforms.open_platform(row, secrets, context.directory.public_url)
    except ValueError as error:
        raise Invalid("invalid_request", str(error)) from None
    return row


async def _save_linked_accounts(context: Context, caller: Caller, platform: PlatformRow) -> None:
    """Each takes the key afresh, with an audit row for its tenant. If this is cut short, the same request ends it."""
    unchanged = AccountSettings(gateway=platform.gateway, mode=platform.mode)
    for account in await context.database.run(store.linked, id=platform.id):
        await accounts.write(context, caller, account.tenant_id, account.id, unchanged)


async def get(context: Context, caller: Caller, platform_id: str) -> PlatformView:
    caller.require("owner", None)
    for row in await context.database.run(store.platform, id=platform_id):
        return _view(context, row)
    raise platforms.no_such_platform()


async def page(
    context: Context, caller: Caller, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[PlatformView]:
    caller.require("owner", None)
    rows = await context.database.run(store.platforms, after=paging.place_of(cursor, str, ""), limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.id)
    return {"items": [_view(context, row) for row in shown], "next_cursor": next_cursor}


def _view(context: Context, row: PlatformRow) -> PlatformView:
    platform = platforms.open_platform(row, platforms.unseal(context.sealer, row), context.directory.public_url)
    return {
        "id": row.id,
        "gateway": row.gateway,
        "mode": row.mode,
        "webhook_url": platform.client.link.webhook_url,
        "event_types": platform.client.spec.event_types,
        "webhook_secret_count": len(platform.secrets.webhook_secrets),
        "base_url": row.base_url,
        "rejected_at": row.rejected_at,
        "rejection": row.rejection,
        "created_at": row.created_at,
    }
