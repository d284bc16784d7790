"""Gateway accounts and their health."""

from datetime import UTC, datetime
from secrets import token_urlsafe
from typing import Any

from msgspec.structs import asdict, replace
from typing_extensions import TypedDict

from gateways.contract import check_fields
from gateways.registry import GATEWAYS
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.snapshots import Mode
from operations import health, linking, paging, tenancy
from operations.context import Context
from operations.health import Health
from operations.inputs import AccountSettings
from operations.journal import audit
from operations.paging import Page
from store import directory as store
from store.database import Connection
from store.directory import AccountRow
from tenants.access import Caller
from tenants.accounts import Account, Secrets, identity_digest, open_account, open_secrets, seal_secrets

_KEPT_IF_OMITTED = ("requests_per_second", "reference_key", "reference_prefix", "shadow")


class AccountView(TypedDict):
    id: str
    gateway: str
    mode: Mode
    webhook_url: str | None
    event_types: tuple[str, ...]
    webhook_secret_count: int
    platform: str | None
    base_url: str | None
    requests_per_second: float
    reference_key: str
    reference_prefix: str
    shadow: bool
    options: dict[str, str]
    health: Health
    created_at: datetime


async def save(
    context: Context, caller: Caller, tenant_id: str, account_id: str, settings: AccountSettings
) -> tuple[AccountView, bool]:
    """The account, and whether it is new. Makes no gateway call."""
    await context.admit(caller, "admin", tenant_id)
    if settings.gateway not in GATEWAYS:
        raise Invalid("invalid_request", f"gateway: must be one of {', '.join(GATEWAYS)}")
    created = await write(context, caller, tenant_id, account_id, settings)
    return await get(context, caller, tenant_id, account_id), created


async def write(context: Context, caller: Caller, tenant_id: str, account_id: str, settings: AccountSettings) -> bool:
    """For a caller who has been admitted. Tells whether the account is new."""
    async with context.journal.locked(tenant_id) as connection:
        await tenancy.refuse_if_closed(connection, tenant_id)
        before = next(iter(await store.accounts_by_key(connection, wanted=[(tenant_id, account_id)])), None)
        row = _amended(before or _blank(tenant_id, account_id, settings), settings, caller)
        kept = open_secrets(context.sealer, before) if before else Secrets({}, [], token_urlsafe(24))
        secrets = replace(kept, **settings.model_dump(include={"credentials", "webhook_secrets"}, exclude_none=True))
        row, secrets = await linking.with_platforms_key(context, connection, row, secrets, settings)
        account = _checked(row, secrets, context.directory.public_url)
        identity = identity_digest(row.gateway, row.mode, account.client.identity)
        row = replace(
            row, identity=identity, sealed_secrets=seal_secrets(context.sealer, secrets, tenant_id, account_id)
        )
        await _require_own_references(connection, row, caller)
        await store.save_account(connection, accounts=[row])
        shown: dict[str, Any] = {
            name: getattr(row, name) for name in ("gateway", "mode", "base_url", *_KEPT_IF_OMITTED)
        }
        shown["secrets_changed"] = [name for name, value in asdict(secrets).items() if value != getattr(kept, name)]
        await audit(connection, caller, tenant_id, "account.saved", account=account_id, options=row.options, **shown)
    context.directory.distrust()
    context.journal.wake([(tenant_id, account_id)])
    return before is None


def _blank(tenant_id: str, account_id: str, settings: AccountSettings) -> AccountRow:
    return AccountRow(
        tenant_id=tenant_id,
        id=account_id,
        gateway=settings.gateway,
        mode=settings.mode,
        sealed_secrets="",
        identity="",
        base_url=None,
        requests_per_second=GATEWAYS[settings.gateway].spec.requests_per_second,
        reference_key="order_id",
        reference_prefix="",
        shadow=False,
        options={},
        created_at=datetime.now(UTC),
    )


def _amended(row: AccountRow, settings: AccountSettings, caller: Caller) -> AccountRow:
    if (row.gateway, row.mode) != (settings.gateway, settings.mode):
        raise Conflict("account_is_fixed", "An account keeps its gateway and mode, as its payments do. Add another.")
    if "base_url" in settings.model_fields_set and settings.base_url != row.base_url:
        # Whoever sets it receives the credentials, and can aim the worker at the private network.
        if not caller.has("owner"):
            raise Forbidden("forbidden", "Only the admin token may set base_url.")
        row = replace(row, base_url=settings.base_url)
    row = linking.relinked(row, settings, caller)
    given = settings.model_dump(include=set(_KEPT_IF_OMITTED), exclude_none=True)
    return replace(row, options=row.options | (settings.model_extra or {}), **given)


def _gateways_options(row: AccountRow) -> dict[str, str]:
    return {name: value for name, value in row.options.items() if name != "platform"}


def _checked(row: AccountRow, secrets: Secrets, public_url: str) -> Account:
    spec = GATEWAYS[row.gateway].spec
    try:
        check_fields("credentials", secrets.credentials, spec.credentials)
        check_fields("account", _gateways_options(row), spec.options)
        account = open_account(row, secrets, public_url)
        for secret in secrets.webhook_secrets:
            account.client.check_secret(secret)
    except ValueError as error:
        raise Invalid("invalid_request", str(error)) from None
    return account


async def _require_own_references(connection: Connection, row: AccountRow, caller: Caller) -> None:
    """Shops on one gateway account all get each event, and they reuse order numbers."""
    await store.lock_identity(connection, identity=row.identity)
    for other in await store.accounts_by_identity(connection, identity=row.identity):
        shorter, longer = sorted((row.reference_prefix, other.reference_prefix), key=len)
        # A closed tenant's secrets are erased, and its account takes no more events.
        elsewhere = other.sealed_secrets and (other.tenant_id, other.id) != (row.tenant_id, row.id)
        named = f"Account {other.id} of tenant {other.tenant_id}"
        who = named if caller.tenant_id in (None, other.tenant_id) else "Another tenant's account"
        if elsewhere and "platform" in row.options and other.options.get("platform") == row.options["platform"]:
            raise Conflict("merchant_already_linked", f"{who} gets the platform's events for this merchant.")
        if elsewhere and other.base_url == row.base_url and longer.startswith(shorter):
            raise Conflict(
                "gateway_account_shared",
                f"{who} uses this gateway account. Each needs a reference_prefix that begins no other's.",
            )


async def get(context: Context, caller: Caller, tenant_id: str, account_id: str) -> AccountView:
    await context.admit(caller, "read", tenant_id)
    [view] = await _views(context, caller, tenant_id, [account_id])
    return view


async def page(
    context: Context, caller: Caller, tenant_id: str, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[AccountView]:
    await context.admit(caller, "read", tenant_id)
    after = paging.place_of(cursor, str, "")
    rows = await context.database.run(store.accounts, tenant=tenant_id, after=after, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.id)
    return {"items": await _views(context, caller, tenant_id, [row.id for row in shown]), "next_cursor": next_cursor}


async def _views(context: Context, caller: Caller, tenant_id: str, account_ids: list[str]) -> list[AccountView]:
    accounts = [await context.directory.account(tenant_id, account_id) for account_id in account_ids]
    rows = {row.account_id: row for row in await context.database.run(store.health, tenant=tenant_id)}
    return [_view(account, health.assess(account, rows[account.row.id]), caller) for account in accounts]


def _view(account: Account, state: Health, caller: Caller) -> AccountView:
    row, client = account.row, account.client
    return {
        "id": row.id,
        "gateway": row.gateway,
        "mode": row.mode,
        # An unsigned gateway's URL is its only secret.
        "webhook_url": client.link.webhook_url if client.signs_webhooks or caller.has("admin") else None,
        "event_types": client.spec.event_types,
        "webhook_secret_count": len(account.secrets.webhook_secrets),
        "platform": account.platform,
        "base_url": row.base_url,
        "requests_per_second": row.requests_per_second,
        "reference_key": row.reference_key,
        "reference_prefix": row.reference_prefix,
        "shadow": row.shadow,
        "options": _gateways_options(row),
        "health": state,
        "created_at": row.created_at,
    }
