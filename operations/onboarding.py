"""What setting up an account by hand needs: each gateway's fields, and rotating a secret that nobody can read back."""

from gateways.contract import Spec
from gateways.registry import GATEWAYS
from operations import accounts
from operations.context import Context
from operations.inputs import AccountSettings, parse
from tenants.access import Caller
from tenants.accounts import Account


def gateways() -> dict[str, Spec]:
    return {name: client.spec for name, client in GATEWAYS.items()}


async def takes_secret(context: Context, caller: Caller, tenant_id: str, account_id: str) -> bool:
    """A gateway that does not sign its webhooks has a secret URL instead."""
    await context.admit(caller, "read", tenant_id)
    return (await context.directory.account(tenant_id, account_id)).client.signs_webhooks


async def add_secret(context: Context, caller: Caller, tenant_id: str, account_id: str, secret: str) -> None:
    """The earlier secrets stay, so deliveries signed with either are accepted."""
    account = await _current(context, caller, tenant_id, account_id)
    earlier = [each for each in account.secrets.webhook_secrets if each != secret.strip()]
    await _save_secrets(context, caller, account, [*earlier, secret])


async def retire_old_secrets(context: Context, caller: Caller, tenant_id: str, account_id: str) -> None:
    """Keeps only the last in the list, which is where `add_secret` puts a new one."""
    account = await _current(context, caller, tenant_id, account_id)
    await _save_secrets(context, caller, account, account.secrets.webhook_secrets[-1:])


async def _current(context: Context, caller: Caller, tenant_id: str, account_id: str) -> Account:
    await context.admit(caller, "admin", tenant_id)
    # Another server may have added a secret a moment ago.
    context.directory.distrust()
    return await context.directory.account(tenant_id, account_id)


async def _save_secrets(context: Context, caller: Caller, account: Account, secrets: list[str]) -> None:
    settings = {"gateway": account.row.gateway, "mode": account.row.mode, "webhook_secrets": secrets}
    await accounts.save(context, caller, *account.key, parse(AccountSettings, settings))
