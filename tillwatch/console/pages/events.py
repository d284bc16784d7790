"""The events that gateways sent, their bodies, and replaying them."""

import contextlib
from typing import get_args

import msgspec
from starlette.responses import Response

from ledger.errors import NotFound
from operations import accounts, history, recovery
from operations.history import EventView
from operations.sessions import Done
from store.events import Outcome
from tillwatch.console.forms import REASON, Form, Values, done, form, reason_in
from tillwatch.console.visits import Visit, no_such_page, page


async def listing(visit: Visit) -> Response:
    found = await history.event_page(
        *visit.on_tenant,
        outcome=visit.choice("outcome", get_args(Outcome)),
        account=visit.query("account"),
        payment=visit.query("payment"),
        **visit.paging,
    )
    account_ids = [each["id"] for each in (await accounts.page(*visit.on_tenant))["items"]]
    return visit.show("events", page=found, outcomes=get_args(Outcome), accounts=account_ids)


async def _event(visit: Visit) -> EventView:
    """Named in the query, since a gateway's id may be anything, even what a browser would tidy out of a path."""
    account_id, event_id = visit.query("account"), visit.query("id")
    if not (account_id and event_id):
        raise no_such_page()
    for event in (await history.event_page(*visit.on_tenant, account=account_id, event_id=event_id))["items"]:
        return event
    raise NotFound("event_not_found", "There is no such event.")


async def one(visit: Visit) -> Response:
    event, body = await _event(visit), None
    if visit.caller.has("operator"):
        with contextlib.suppress(NotFound):
            body = await history.event_body(*visit.on_tenant, event["account"], event["id"])
    return visit.show("event", event=event, body=None if body is None else _readable(body))


def _readable(body: bytes) -> str:
    # Some gateways post forms, not JSON.
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        body = msgspec.json.format(body)
    return body.decode(errors="replace")


async def replay(visit: Visit) -> Form:
    event = await _event(visit)
    back = visit.link("event", account=event["account"], id=event["id"])

    async def act(values: Values) -> Done:
        await recovery.replay_event(*visit.on_tenant, event["account"], event["id"], reason_in(values))
        return done(back, "Replayed. Its payment is being read again.")

    return Form(
        title="Replay this event",
        about="Its payment is read from the gateway again. Nothing is counted twice.",
        facts={"Event": event["id"], "Type": event["type"]},
        fields=[REASON],
        button="Replay event",
        section="events",
        back=back,
        act=act,
    )


ROUTES = [
    page("/t/{tenant}/events", listing),
    page("/t/{tenant}/event", one),
    form("/t/{tenant}/event/replay", replay, "operator"),
]
