"""The retry queue with its audit trail, and what an operator can do to one intent or to all."""

import time
from functools import partial
from typing import get_args

from starlette.responses import Response

from ledger import money
from ledger.abilities import Kind
from ledger.intents import State
from ledger.sending import OVERRULED_BY_FORCE
from ledger.steering import Action
from operations import accounts, intents, orders, steering, timeline
from operations.inputs import Resolution, Selection, parse
from operations.sessions import Done
from operations.views import IntentView
from tillwatch.console import wording
from tillwatch.console.forms import REASON, Field, Form, Values, done, filled, form, reason_in
from tillwatch.console.rendering import within_console
from tillwatch.console.visits import Visit, page

_VIEWS: dict[str, tuple[State, ...]] = {
    "unsettled": ("scheduled", "sending", "pending"),
    "needs_review": (),
    "failed": ("failed",),
    "succeeded": ("succeeded",),
    "canceled": ("canceled",),
    "shadowed": ("shadowed",),
    "all": (),
}
_TRAIL_SHOWN = 10
_FORCE_WAIT_SECONDS = 3
_DONE = {"pause": "Paused", "resume": "Resumed", "force": "Forced", "cancel": "Canceled"}
_ABOUT_ONE = {
    "pause": "Nothing more is sent until it is resumed or forced. An attempt already on its way is not called back.",
    "resume": "It goes back to its schedule.",
    "force": "It is tried now, even past its limits. The gateway is read first, so the money cannot move twice.",
    "cancel": "It is never sent again. If an attempt's outcome is unknown, it stays pending until that is settled.",
}
_UNSAFE = "{} Forcing overrules this warning, and may move the money twice. Look at the gateway first."
_ABOUT_ALL = {
    "pause": "Nothing is sent until you resume. Intents that come later are held too.",
    "resume": "Lifts the tenant-wide pause. Intents that were paused one by one stay paused.",
    "force": "Each is tried now, after a read. Any that is paused by itself, set for later or unsafe to send is left.",
    "cancel": "None is sent again, and this cannot be undone. Calls that the gateway has accepted are left alone.",
}


async def queue(visit: Visit) -> Response:
    view = visit.choice("view", _VIEWS) or "unsettled"
    found = await intents.page(
        *visit.on_tenant,
        states=_VIEWS[view],
        needs_review=view == "needs_review",
        kind=visit.choice("kind", get_args(Kind)),
        account=visit.query("account"),
        **visit.paging,
    )
    return visit.show(
        "queue",
        page=found,
        view=view,
        views=list(_VIEWS),
        kinds=get_args(Kind),
        accounts=[each["id"] for each in (await accounts.page(*visit.on_tenant))["items"]],
        changes=await timeline.of_intents(*visit.on_tenant, found["items"]),
        pauses=await steering.pauses(*visit.on_tenant),
        trail=(await timeline.of_tenant(*visit.on_tenant, _TRAIL_SHOWN))["items"],
    )


async def _intent_and_way_back(visit: Visit) -> tuple[IntentView, str]:
    intent = await intents.get(*visit.on_tenant, visit.segment("order"), visit.segment("key"))
    return intent, within_console(visit.query("back"), visit.link("orders", intent["order"]))


def _facts(intent: IntentView) -> dict[str, str]:
    return {
        "Order": intent["order"],
        "Intent": intent["key"],
        "Amount": money.display(intent["amount"], intent["currency"]),
        "Payment": intent["payment"] or "None yet",
        "State": wording.words(intent["state"]),
        "Last answer": wording.ANSWERS[intent["attempts"][-1]["outcome"] if intent["attempts"] else "not_sent"],
    }


def _standing(intent: IntentView) -> str:
    amount = money.display(intent["amount"], intent["currency"])
    state = "paused" if intent["paused"] else intent["state"]
    verb = "has" if state in ("succeeded", "failed") else "is"
    return f"The {intent['kind']} of {amount} for {intent['order']} {verb} {state}."


async def _once_settled(visit: Visit, intent: IntentView) -> IntentView:
    """Or as it is after a short wait. `intents.get` would not wait for one that needs review."""
    deadline, version = time.monotonic() + _FORCE_WAIT_SECONDS, 0
    while intent["state"] in _VIEWS["unsettled"] and (left := deadline - time.monotonic()) > 0:
        order = await orders.get(*visit.on_tenant, intent["order"], version, left)
        intent, version = next(each for each in order["intents"] if each["key"] == intent["key"]), order["version"]
    return intent


async def steer_one(action: Action, visit: Visit) -> Form:
    intent, back = await _intent_and_way_back(visit)
    unsafe = action == "force" and intent["code"] in OVERRULED_BY_FORCE

    async def act(values: Values) -> Done:
        after = await steering.steer(*visit.on_tenant, intent["order"], intent["key"], action, reason_in(values))
        if action == "force":
            return done(back, f"Forced. {_standing(await _once_settled(visit, after))}")
        if action == "cancel" and after["state"] != "canceled":
            return done(back, f"No more attempts will be made. {_standing(after)}")
        return done(back, _standing(after))

    return Form(
        title=f"{action.capitalize()} this {intent['kind']}",
        about=_UNSAFE.format(intent["detail"]) if unsafe else _ABOUT_ONE[action],
        facts=_facts(intent),
        fields=[REASON],
        button=f"{action.capitalize()} {intent['kind']}",
        dangerous=unsafe or action == "cancel",
        section="queue",
        back=back,
        act=act,
    )


async def resolve(visit: Visit) -> Form:
    intent, back = await _intent_and_way_back(visit)

    async def act(values: Values) -> Done:
        resolution = parse(Resolution, filled(values, "outcome", "gateway_id", "reason"))
        after = await steering.resolve(*visit.on_tenant, intent["order"], intent["key"], resolution)
        return done(back, f"Resolved. {_standing(after)}")

    verdicts = {"": "Choose", "succeeded": "The money moved", "failed": "The money did not move"}
    return Form(
        title=f"Resolve this {intent['kind']}",
        about="Record what the gateway's dashboard shows. Later evidence from the gateway overrides this.",
        facts=_facts(intent) | {"Tag at the gateway": intent["tag"]},
        fields=[
            Field("outcome", "What happened", "select", choices=verdicts),
            Field(
                "gateway_id",
                "The gateway's id for it",
                hint="If the money moved. It keeps the amount from being counted twice.",
                required=False,
                codes=["no_such_movement", "payment_of_another_order"],
            ),
            REASON,
        ],
        button=f"Resolve {intent['kind']}",
        section="queue",
        back=back,
        act=act,
    )


async def steer_all(action: Action, visit: Visit) -> Form:
    kind, account = visit.choice("kind", get_args(Kind)), visit.query("account")
    count = await steering.count_unsettled(*visit.on_tenant, kind, account)
    noun, back = kind or "intent", visit.link("queue")
    kinds = get_args(Kind) if action == "cancel" else (None, *get_args(Kind))
    chosen = kind in kinds

    async def act(values: Values) -> Done:
        selection = parse(Selection, {"reason": reason_in(values), "kind": kind, "account": account})
        steered = await steering.steer_tenant(*visit.on_tenant, action, selection)
        later = ", and any that come later" if action == "pause" else ""
        return done(back, f"{_DONE[action]} {wording.counted(steered['count'], noun)}{later}.")

    reach = {"Reaches": wording.counted(count, f"unsettled {noun}"), "Account": account or "Every account"}
    return Form(
        title=f"{action.capitalize()} every {noun}",
        about=_ABOUT_ALL[action] if chosen else "Choose one kind, so that a slip cannot cancel refunds with captures.",
        tabs=[
            (f"{each.capitalize()}s" if each else "All kinds", visit.here(kind=each), each == kind) for each in kinds
        ],
        facts=reach if chosen else {},
        fields=[REASON] if chosen else [],
        button=f"{action.capitalize()} {'' if action == 'pause' else 'up to '}{wording.counted(count, noun)}",
        dangerous=action == "cancel",
        section="queue",
        back=back,
        act=act if chosen else None,
    )


_INTENT = "/t/{tenant}/orders/{order}/intents/{key}"
ROUTES = [
    page("/t/{tenant}/queue", queue),
    form(f"{_INTENT}/resolve", resolve, "operator"),
    *(form(f"{_INTENT}/{action}", partial(steer_one, action), "operator") for action in get_args(Action)),
    *(form(f"/t/{{tenant}}/queue/{action}", partial(steer_all, action), "operator") for action in get_args(Action)),
]
