"""Events, lag and the outcomes of money calls, over the last hour or day."""

from datetime import timedelta
from typing import Literal

from operations.context import Context
from operations.search import admit_to
from store import activity as store
from store.activity import Bucket as Bucket
from tenants.access import Caller

Span = Literal["hour", "day"]

_SPANS_AND_STEPS = {
    "hour": (timedelta(hours=1), timedelta(minutes=1)),
    "day": (timedelta(days=1), timedelta(minutes=30)),
}


async def series(context: Context, caller: Caller, tenant_id: str | None, span: Span) -> list[Bucket]:
    """Oldest first, with no gaps."""
    await admit_to(context, caller, tenant_id)
    length, step = _SPANS_AND_STEPS[span]
    return await context.database.run(store.series, tenant=tenant_id or "", span=length, step=step)
