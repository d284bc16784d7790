"""The master keys, and each gateway account."""

import asyncio
from collections.abc import AsyncIterator

from gateways.contract import Fault
from ledger.errors import Unavailable
from operations import health
from operations.context import Context
from runtime.http import Line, NoAnswer, NotSent
from store import directory, restoring
from tenants.accounts import Account, open_account, open_secrets
from tillwatch.doctor.findings import Finding

_AT_ONCE = 16
_TIMEOUT_SECONDS = 10.0
_NAMED_MAX = 3


async def check_accounts(context: Context, only_tenant: str | None, *, offline: bool) -> AsyncIterator[Finding]:
    tenants = [row.id for row in await context.database.run(restoring.open_tenants) if only_tenant in (None, row.id)]
    if only_tenant and not tenants:
        yield Finding("accounts", "failure", f"There is no open tenant {only_tenant}.", "See: tillwatch tenants list")
        return
    opened: list[tuple[Account, directory.HealthRow]] = []
    shut: list[str] = []
    for tenant_id in tenants:
        rows = await context.database.run(directory.accounts, tenant=tenant_id, after="", limit=None)
        states = {each.account_id: each for each in await context.database.run(directory.health, tenant=tenant_id)}
        for row in rows:
            try:
                account = open_account(row, open_secrets(context.sealer, row), context.directory.public_url)
                opened.append((account, states[row.id]))
            except Unavailable:
                shut.append(f"{tenant_id}/{row.id}")
    yield _master_keys(len(opened), shut)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def check(account: Account, state: directory.HealthRow) -> Finding | None:
        async with turns:
            return (None if offline else await _ask_gateway(context, account)) or _recorded_trouble(account, state)

    troubles = [each for each in await asyncio.gather(*(check(*pair) for pair in opened)) if each]
    for trouble in troubles:
        yield trouble
    if len(opened) > len(troubles):
        how = "Their gateways were not asked." if offline else "Their gateways take their credentials."
        yield Finding("accounts", "ok", f"{len(opened) - len(troubles)} of {len(opened)} show no fault. {how}")


def _master_keys(opened: int, shut: list[str]) -> Finding:
    if not shut:
        detail = f"They open every account's secrets ({opened})." if opened else "No account's secrets are sealed yet."
        return Finding("master keys", "ok", detail)
    extent = f"do not open {len(shut)} of {opened + len(shut)} accounts" if opened else "open no account's secrets"
    return Finding(
        "master keys",
        "failure",
        f"The keys {extent} (such as {', '.join(shut[:_NAMED_MAX])}). Those take no webhooks and send nothing.",
        "Add the key that this database was used with to TILLWATCH_MASTER_KEYS, after a comma, and restart every "
        "process. A new key cannot stand in for it.",
    )


def _name(account: Account) -> str:
    return "account {}/{}".format(*account.key)


def _command(verb: str, account: Account) -> str:
    return f"tillwatch accounts {verb} {account.row.id} --tenant {account.row.tenant_id}"


async def _ask_gateway(context: Context, account: Account) -> Finding | None:
    title, timeout = account.client.spec.title, min(_TIMEOUT_SECONDS, context.timing.call_timeout.total_seconds())
    try:
        await account.client.check(Line(context.sessions, timeout))
    except (NotSent, NoAnswer) as error:
        advice = f"See that this machine can reach {title}, and that {title} is up. Work waits meanwhile."
        return Finding(_name(account), "failure", f"{title} cannot be reached: {error}.", advice)
    except Fault as fault:
        if fault.kind == "credentials":
            detail = f"{title} refuses the credentials: {fault.detail}."
            return Finding(_name(account), "failure", detail, f"Save working ones with: {_command('set', account)}")
        detail = f"The credentials could not be checked: {fault.detail}."
        return Finding(_name(account), "warning", detail, f"Try again later, and see {title}'s status page.")
    return None


def _recorded_trouble(account: Account, state: directory.HealthRow) -> Finding | None:
    """A warning at most, since anyone can send a forgery. An account that has had no event yet is not at fault."""
    assessed = health.assess(account, state)
    if assessed["status"] == "failing" or account.awaits_secret:
        return Finding(_name(account), "warning", assessed["summary"], f"See: {_command('show', account)}")
    return None
