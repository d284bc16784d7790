"""What needs attention, in a tenant or across all, and search."""

import asyncio
from typing import get_args

from starlette.responses import Response

from operations import accounts, activity, orders, overview, search, steering, subscriptions
from tillwatch.console import charts
from tillwatch.console.rendering import redirect, url
from tillwatch.console.visits import Visit, page

_FLAGGED_SHOWN = 5


async def _in_common(visit: Visit) -> dict[str, object]:
    span: activity.Span = visit.choice("span", get_args(activity.Span)) or "hour"
    scope = (visit.context, visit.caller, visit.tenant_id)
    summary, buckets = await asyncio.gather(overview.get(*scope), activity.series(*scope, span))
    return {"summary": summary, "span": span, "charts": charts.of_activity(buckets)}


async def of_all_tenants(visit: Visit) -> Response:
    if visit.caller.tenant_id:
        return redirect(url("t", visit.caller.tenant_id))
    common, failing = await asyncio.gather(_in_common(visit), overview.failing_accounts(visit.context, visit.caller))
    return visit.show("overview_all", failing=failing, **common)


async def of_tenant(visit: Visit) -> Response:
    subscribed = (await subscriptions.page(*visit.on_tenant))["items"] if visit.caller.has("operator") else []
    return visit.show(
        "overview",
        subscriptions=subscribed,
        accounts=(await accounts.page(*visit.on_tenant))["items"],
        flagged=(await orders.page(*visit.on_tenant, attention=True, limit=_FLAGGED_SHOWN))["items"],
        backlog=await overview.backlog(*visit.on_tenant),
        pauses=await steering.pauses(*visit.on_tenant),
        **await _in_common(visit),
    )


async def find(visit: Visit) -> Response:
    text = search.tidy(visit.query("q") or "")
    if visit.tenant is None and visit.caller.tenant_id:
        return redirect(url("t", visit.caller.tenant_id, "search", q=text))
    hits = await search.find(visit.context, visit.caller, visit.tenant_id, text)
    if len(hits) == 1 and hits[0].id == text and hits[0].order and hits[0].kind != "event":
        return redirect(url("t", hits[0].tenant, "orders", hits[0].order))
    return visit.show("search", hits=hits, text=text, cut_short=len(hits) >= search.HITS_MAX)


ROUTES = [
    page("/", of_all_tenants),
    page("/search", find),
    page("/t/{tenant}", of_tenant),
    page("/t/{tenant}/search", find),
]
