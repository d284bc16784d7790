"""The work on one leased subject: read it, write what was read, and send what that has made due."""

import asyncio
import time

import structlog

from gateways.contract import Ask, Fault
from handlers import applying, calling
from handlers.budget import Budgets
from ledger.errors import Unavailable
from ledger.snapshots import Alias, Snapshot
from operations.context import Context
from operations.journal import LeaseLost
from runtime.http import NoAnswer, NotSent
from store import reads
from store.reads import Leased
from tenants.accounts import Account

log = structlog.get_logger()


async def sync(context: Context, budgets: Budgets, leased: Leased) -> None:
    """Never raises: whatever is left undone comes back when the lease runs out."""
    try:
        try:
            await _sync(context, budgets, leased)
        except Fault as fault:
            await budgets.failed((leased.tenant_id, leased.account_id), fault)
            await context.journal.submit(applying.postponed(leased, fault))
        except (LeaseLost, Unavailable):
            raise
        except Exception as error:
            log.exception(
                "read not applied", tenant=leased.tenant_id, account=leased.account_id, subject=leased.subject
            )
            broken = Fault("unreadable", f"the read could not be applied ({type(error).__name__})")
            await context.journal.submit(applying.postponed(leased, broken))
    except (LeaseLost, Unavailable) as error:
        log.warning("read left to the next lease", tenant=leased.tenant_id, subject=leased.subject, why=repr(error))


async def _sync(context: Context, budgets: Budgets, leased: Leased) -> None:
    account = await context.directory.account(leased.tenant_id, leased.account_id)
    result = await _read_within_lease(context, budgets, account, leased)
    await budgets.worked(account.key)
    # Taken before the database starts the lease, so our view of it ends first.
    lease_until = time.monotonic() + context.timing.lease.total_seconds()
    for intent in await context.journal.submit(applying.Reading(leased, account, result).change()):
        await calling.send(context, budgets, account, intent, lease_until)


async def _read_within_lease(
    context: Context, budgets: Budgets, account: Account, leased: Leased
) -> Snapshot | Alias | None:
    try:
        async with asyncio.timeout(context.timing.lease.total_seconds() * 0.9):
            return await _read(context, budgets, account, leased)
    except NotSent as error:
        raise Fault("unreachable", str(error)) from None
    except (NoAnswer, TimeoutError) as error:
        raise Fault("server_error", str(error) or "no answer within the lease") from None
    except Fault as fault:
        if fault.kind != "not_found":
            raise
        return None


async def _read(context: Context, budgets: Budgets, account: Account, leased: Leased) -> Snapshot | Alias:
    client, line = account.client, budgets.line(account, prepaid=1)
    if leased.charge:
        can_look = account.ability("charge").lookup != "none" and leased.charge.payment_id is None
        return Alias(await client.find_charge(line, leased.charge) if can_look else None)
    ask = Ask(
        subject=leased.subject,
        known=leased.known,
        claims=[cause.claim for cause in leased.causes if cause.claim],
        has_order=leased.has_order,
        has_refund_intents=leased.has_refund_intents,
    )
    if not client.spec.readable:
        rows = await context.database.run(
            reads.facts_of, tenant=leased.tenant_id, account=leased.account_id, subject=leased.subject
        )
        ask.facts = [row.facts for row in rows]
    return await client.read(line, ask)
