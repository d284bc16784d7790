"""`tillwatch accounts resync` and `tillwatch events replay`."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

import click

from ledger.errors import Unavailable
from tillwatch.cli.groups import accounts, events
from tillwatch.cli.support import NAME, SLUG, json_option, operate, parsed, print_record, tenant_option

if TYPE_CHECKING:
    from operations.context import Context
    from tenants.access import Caller

_WAIT_SECONDS = 600

_reason_option = click.option("--reason", help="Why, for the audit trail.")


@accounts.command()
@click.argument("account", type=SLUG)
@tenant_option
@click.option("--since", required=True, help="A time with its zone, such as 2027-01-31T00:00:00Z.")
@click.option("--wait", is_flag=True, help="Wait up to ten minutes for a worker to queue all the reads.")
@_reason_option
@json_option
def resync(account: str, tenant: str, wait: bool, as_json: bool, **given: Any) -> None:
    """Have a worker look for what no webhook reported."""
    from operations import recovery

    asked = parsed(recovery.Resync, **given)

    async def request(context: "Context", caller: "Caller") -> recovery.RecoveryView:
        view = await recovery.resync(context, caller, tenant, account, asked)
        deadline = time.monotonic() + _WAIT_SECONDS
        while wait and (job := view["resync"]) and job["state"] != "done":
            if job["state"] == "retrying" or time.monotonic() > deadline:
                why = job["error"] or "is a worker running?"
                raise Unavailable("resync_unfinished", f"The resync is not done, and stays queued: {why}")
            await asyncio.sleep(0.5)
            view = await recovery.progress(context, caller, tenant, account)
        return view

    print_record(operate(request), as_json)


@events.command()
@click.argument("event", type=NAME, required=False)
@tenant_option
@click.option("--account", help="Only this account's. Needed with EVENT.")
@click.option("--outcome", help="Only this outcome, such as set_aside or not_found.")
@click.option("--type", help="Only this type, as the gateway names it.")
@click.option("--order", help="Only this order's.")
@click.option("--since", help="Only those received from this time on.")
@click.option("--until", help="Only those received before this time.")
@_reason_option
@json_option
def replay(event: str | None, tenant: str, as_json: bool, **given: Any) -> None:
    """Read the payment of one stored event again, or of every event that passes the filters."""
    from operations import recovery

    if event and {name for name, value in given.items() if value} - {"reason"} != {"account"}:
        raise click.UsageError("With EVENT, give --account and no other filter.")
    wanted = parsed(recovery.EventFilter, **given)

    async def request(context: "Context", caller: "Caller") -> int:
        if event and wanted.account:
            step = await recovery.replay_event(context, caller, tenant, wanted.account, event, wanted.reason)
            return step["replayed"]
        count = 0
        while True:
            step = await recovery.replay_events(context, caller, tenant, wanted)
            count, wanted.cursor = count + step["replayed"], step["next_cursor"]
            if wanted.cursor is None:
                return count

    print_record({"replayed": operate(request)}, as_json)
