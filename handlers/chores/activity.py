"""Keeps the counts behind the console's charts, and clears away its ended sessions."""

from datetime import timedelta

from operations.context import Context
from store import activity, sessions

_GAP = timedelta(seconds=5)


async def run(context: Context) -> None:
    async with context.database.transaction() as connection:
        if await activity.take_turn(connection, gap=_GAP):
            await activity.fold_events(connection)
            await activity.fold_audit(connection)
            await sessions.drop_expired(connection)
