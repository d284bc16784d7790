"""Drops the plans that a connection has kept, as tables grow.

While a table is tiny every index of it costs the same, so the planner may choose one that narrows by tenant alone.
PostgreSQL would keep that plan until its next ANALYZE, and a minute of a busy tenant's rows makes it crawl.
"""

import time

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

_LOOK_SECONDS = 0.25
_ROWS_TO_PLAN_WELL = 4096
# Counters, since asking for a table's size would wait for whoever has it locked. No system table has so high an oid.
_DOUBLINGS = text(f"""
    SELECT sum(floor(log(2, least(pg_stat_get_tuples_inserted(oid) + 1, {_ROWS_TO_PLAN_WELL}))))
    FROM pg_class WHERE oid >= 16384 AND relkind = 'r'""")
_DISCARD = text("DISCARD PLANS")


class Plans:
    def __init__(self) -> None:
        self._doublings: object = None
        self._look_at = 0.0

    async def refresh(self, connection: AsyncConnection) -> None:
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_SECONDS
            self._doublings = await connection.scalar(_DOUBLINGS)
        if connection.info.setdefault("doublings", self._doublings) != self._doublings:
            connection.info["doublings"] = self._doublings
            await connection.execute(_DISCARD)
