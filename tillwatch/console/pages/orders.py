"""Orders, one order with its timeline, and the tenant's audit trail."""

from typing import get_args

from starlette.responses import Response

from ledger.orders import Status
from operations import orders, oversight, timeline
from operations.inputs import Dismissal, parse
from operations.sessions import Done
from tillwatch.console import wording
from tillwatch.console.forms import REASON, Form, Values, done, form, reason_in
from tillwatch.console.visits import Visit, page

_MOMENTS_SHOWN = 100
_READ_WAIT_SECONDS = 3


async def listing(visit: Visit) -> Response:
    status = visit.choice("status", get_args(Status))
    found = await orders.page(*visit.on_tenant, status=status, attention=bool(visit.query("attention")), **visit.paging)
    return visit.show("orders", page=found, statuses=get_args(Status))


async def flagged_anywhere(visit: Visit) -> Response:
    return visit.show("flagged", page=await oversight.attention_page(visit.context, visit.caller, **visit.paging))


async def one(visit: Visit) -> Response:
    order = await orders.get(*visit.on_tenant, visit.segment("order"))
    moments = await timeline.of_order(*visit.on_tenant, order["id"], _MOMENTS_SHOWN, visit.query("cursor"))
    return visit.show("order", order=order, page=moments)


async def audit_trail(visit: Visit) -> Response:
    return visit.show("audit", page=await timeline.of_tenant(*visit.on_tenant, **visit.paging))


async def read_now(visit: Visit) -> Form:
    order_id = visit.segment("order")
    back = visit.link("orders", order_id)

    async def act(_: Values) -> Done:
        _order, fresh = await orders.sync(*visit.on_tenant, order_id, _READ_WAIT_SECONDS)
        return done(back, "Read from the gateway just now." if fresh else "The read is queued. Reload in a moment.")

    return Form(
        title="Read from the gateway",
        about="Asks the gateway for the order's payments now.",
        facts={"Order": order_id},
        button="Read now",
        section="orders",
        back=back,
        act=act,
    )


async def dismiss(visit: Visit) -> Form:
    order_id, flag = visit.segment("order"), visit.segment("flag")
    back = visit.link("orders", order_id)

    async def act(values: Values) -> Done:
        await orders.dismiss(*visit.on_tenant, order_id, parse(Dismissal, {"flag": flag, "reason": reason_in(values)}))
        return done(back, "The flag is dismissed.")

    return Form(
        title="Dismiss this flag",
        about="The order leaves the attention list. No money moves, and a new cause raises the flag again.",
        facts={"Order": order_id, "Flag": wording.FLAGS.get(flag, flag)},
        fields=[REASON],
        button="Dismiss",
        section="orders",
        back=back,
        act=act,
    )


ROUTES = [
    page("/flagged", flagged_anywhere),
    page("/t/{tenant}/orders", listing),
    page("/t/{tenant}/orders/{order}", one),
    page("/t/{tenant}/audit", audit_trail),
    form("/t/{tenant}/orders/{order}/read", read_now, "app"),
    form("/t/{tenant}/orders/{order}/dismiss/{flag}", dismiss, "operator"),
]
