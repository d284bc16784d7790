"""Posts each tenant's changes to its subscriptions."""

from handlers.leasing import work_leases
from handlers.notifying import Turn
from operations.context import Context
from runtime.posting import open_guarded_session
from store import subscriptions


async def run(context: Context) -> None:
    async with open_guarded_session(context.notify_allowed_networks) as session:
        await work_leases(
            context,
            subscriptions.claim,
            lambda leased: Turn(context, session, leased).take(),
            at_once=1000,
            poll_seconds=0.25,
            drain_seconds=10,
        )
