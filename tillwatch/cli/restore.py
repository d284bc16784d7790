"""tillwatch restore."""

import time
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from tillwatch.cli.support import EXIT_TRY_AGAIN, checked, json_option, operate, print_json, print_table

if TYPE_CHECKING:
    from operations.context import Context
    from operations.restoring import Resumed
    from tenants.access import Caller

_POLL_SECONDS = 0.5


@click.group()
def restore() -> None:
    """Make a database that was restored from a backup safe to run on.

    \b
    1. With every server and worker stopped, restore the database and run `begin`.
    2. Start the servers and workers.
    3. Run `resume` until it exits with 0.
    """


@restore.command()
@click.option(
    "--taken-at",
    required=True,
    type=checked("Moment"),
    metavar="TIME",
    help="When the backup began, as 2027-01-31T02:00:00Z. If unsure, say earlier.",
)
@click.option(
    "--reread-days",
    type=click.IntRange(0, 36_500),
    default=30,
    show_default=True,
    help="Read again each payment that changed this long before the backup.",
)
@json_option
def begin(taken_at: str, reread_days: int, as_json: bool) -> None:
    """Pause every tenant's sends, void feed cursors, and queue the reads that catch up. Safe to repeat."""
    from operations import restoring

    moment, reread = datetime.fromisoformat(taken_at), timedelta(days=reread_days)
    begun = operate(lambda context, caller: restoring.begin(context, caller, moment, reread))
    if as_json:
        print_json(begun)
        return
    click.echo(
        "Tenants paused: {tenants}. Accounts to catch up: {accounts}. "
        "Unsettled intents to read again: {unsettled_intents}.".format_map(begun)
    )
    if begun["limits"]:
        rows = [list(each.values()) for each in begun["limits"]]
        print_table(["Tenant", "Account", "Limit"], rows, "These cannot catch up fully by themselves")
    click.echo("Start the servers and workers, then run: tillwatch restore resume")


@restore.command()
@click.option(
    "--wait", type=click.IntRange(0), default=10, show_default=True, help="Seconds to wait for tenants to catch up."
)
@click.option("--force", is_flag=True, help="Also resume tenants that have not caught up.")
@json_option
def resume(wait: int, force: bool, as_json: bool) -> None:
    """Let each tenant that has caught up send again. Exits with 75 while any is still paused by the restore."""
    import asyncio

    from operations import restoring

    async def keep_trying(context: "Context", caller: "Caller") -> "Resumed":
        deadline, resumed = time.monotonic() + wait, list[str]()
        while True:
            result = await restoring.resume(context, caller, force=force)
            resumed += result["resumed"]
            if not result["waiting"] or time.monotonic() >= deadline:
                return {"resumed": resumed, "waiting": result["waiting"]}
            await asyncio.sleep(_POLL_SECONDS)

    result = operate(keep_trying)
    if as_json:
        print_json(result)
    else:
        click.echo(f"Tenants resumed: {len(result['resumed'])}. Still catching up: {len(result['waiting'])}.")
        if result["waiting"]:
            print_table(["Tenant", "Resyncs left", "Reads left"], [list(each.values()) for each in result["waiting"]])
            click.echo("Run this again later. If the numbers do not fall, run: tillwatch doctor")
    if result["waiting"]:
        raise SystemExit(EXIT_TRY_AGAIN)


COMMANDS = (restore,)
