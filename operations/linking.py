"""The rules for an account that calls with a platform's key, which can act for every other merchant too."""

from msgspec.structs import replace

from gateways.registry import GATEWAYS
from ledger.errors import Forbidden, Invalid
from operations.context import Context
from operations.inputs import AccountSettings
from store import platforms as store
from store.database import Connection
from store.directory import AccountRow
from tenants import platforms
from tenants.access import Caller
from tenants.accounts import Secrets


def relinked(row: AccountRow, settings: AccountSettings, caller: Caller) -> AccountRow:
    before = row.options.get("platform")
    after = settings.platform if "platform" in settings.model_fields_set else before
    if not caller.has("owner") and (after != before or (before and settings.credentials is not None)):
        raise Forbidden("forbidden", "Only the admin token may set platform, or a linked account's credentials.")
    if before and after != before and settings.credentials is None:
        raise Invalid("invalid_request", "credentials: required, since the platform's key does not leave with it")
    if after and after != before and settings.credentials is None:
        # The stored ones may name any merchant: the tenant chose them, and nobody can see them.
        raise Invalid("invalid_request", "credentials: required, to name the merchant that the platform acts for")
    others = {name: value for name, value in row.options.items() if name != "platform"}
    return replace(row, options=others | ({"platform": after} if after else {}))


async def with_platforms_key(
    context: Context, connection: Connection, row: AccountRow, secrets: Secrets, settings: AccountSettings
) -> tuple[AccountRow, Secrets]:
    """Of its own, a linked account has only the name of its merchant."""
    if "platform" not in row.options:
        return row, secrets
    await store.lock(connection, id=row.options["platform"])
    platform = next(iter(await store.platform(connection, id=row.options["platform"])), None)
    name = GATEWAYS[row.gateway].spec.connected_account
    if platform is None or name is None or (platform.gateway, platform.mode) != (row.gateway, row.mode):
        raise Invalid("invalid_request", "platform: there is none of this name with the account's gateway and mode")
    if name not in secrets.credentials:
        raise Invalid("invalid_request", f"credentials.{name}: required with a platform")
    credentials = platforms.unseal(context.sealer, platform).credentials | {name: secrets.credentials[name]}
    for field, value in (settings.credentials or {}).items():
        if credentials.get(field) != value:
            raise Invalid("invalid_request", f"credentials.{field}: leave it out, since the platform's are used")
    return replace(row, base_url=platform.base_url), replace(secrets, credentials=credentials)
