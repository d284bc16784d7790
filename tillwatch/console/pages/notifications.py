"""Subscriptions, their deliveries, and sending those again."""

from typing import get_args

from starlette.responses import Response

from operations import deliveries, subscriptions
from operations.inputs import parse
from operations.sessions import Done
from operations.subscriptions import SubscriptionSettings
from store.deliveries import DeliveryState
from tillwatch.console import wording
from tillwatch.console.forms import REASON, Field, Form, Values, done, form, number_in, reason_in, unused_name
from tillwatch.console.visits import Visit, page


async def log(visit: Visit) -> Response:
    listed = (await subscriptions.page(*visit.on_tenant))["items"]
    if not listed:
        return visit.show("notifications", subscriptions=listed)
    name = visit.query("subscription") or listed[0]["name"]
    state = visit.choice("state", get_args(DeliveryState))
    return visit.show(
        "notifications",
        subscriptions=listed,
        subscription=await subscriptions.get(*visit.on_tenant, name),
        page=await deliveries.page(*visit.on_tenant, name, state=state, **visit.paging),
        states=get_args(DeliveryState),
    )


async def redeliver(visit: Visit) -> Form:
    name, delivery_id = visit.segment("name"), visit.query("delivery")
    subscription = await subscriptions.get(*visit.on_tenant, name)
    back = visit.link("notifications", subscription=name)
    count = 1 if delivery_id else await deliveries.count_undelivered(*visit.on_tenant, name)

    async def act(values: Values) -> Done:
        requeued = await deliveries.redeliver(*visit.on_tenant, name, delivery_id, reason_in(values))
        return done(back, f"Queued {wording.counted(requeued['queued'], 'notification')}.")

    return Form(
        title="Send this notification again" if delivery_id else "Send all undelivered notifications again",
        about="A notification keeps its id, so the application can tell a repeat.",
        facts={"To": subscription["url"], "Reaches": delivery_id or wording.counted(count, "notification")},
        fields=[REASON],
        button=f"Redeliver {wording.counted(count, 'notification')}",
        section="notifications",
        back=back,
        act=act,
    )


def _fields(address: str, max_attempts: int) -> list[Field]:
    return [
        Field("url", "URL", hint="Each change to an order is posted here, signed.", value=address),
        Field("max_attempts", "Attempts", hint="How often one notification is tried.", value=str(max_attempts)),
    ]


async def _save(visit: Visit, name: str, values: Values) -> Done:
    rotate = "rotate_secret" in values
    given = {"url": values["url"].strip(), "max_attempts": number_in(values, "max_attempts"), "rotate_secret": rotate}
    saved, created = await subscriptions.save(*visit.on_tenant, name, parse(SubscriptionSettings, given))
    if created or rotate:
        return done(visit.link("settings"), "Copy the signing secret now. It is not shown again.", saved["secret"])
    return done(visit.link("settings"), "The subscription is saved.")


async def subscribe(visit: Visit) -> Form:
    async def act(values: Values) -> Done:
        name = await unused_name(values, "name", lambda name: subscriptions.get(*visit.on_tenant, name))
        return await _save(visit, name, values)

    return Form(
        title="Add a subscription",
        about="It is told of the changes that come after it.",
        fields=[Field("name", "Name", hint="For example, shop."), *_fields("", subscriptions.ATTEMPTS_DEFAULT)],
        button="Add subscription",
        section="settings",
        back=visit.link("settings"),
        act=act,
    )


async def edit(visit: Visit) -> Form:
    subscription = await subscriptions.get(*visit.on_tenant, visit.segment("name"))
    hint = "The old secret goes on signing beside the new one for a day."
    return Form(
        title="Edit the subscription",
        about="Saving also ends its wait after failures.",
        facts={"Subscription": subscription["name"]},
        fields=[
            *_fields(subscription["url"], subscription["max_attempts"]),
            Field("rotate_secret", "Rotate the signing secret", "checkbox", hint, required=False),
        ],
        button="Save subscription",
        section="settings",
        back=visit.link("settings"),
        act=lambda values: _save(visit, subscription["name"], values),
    )


async def delete(visit: Visit) -> Form:
    name = visit.segment("name")

    async def act(_: Values) -> Done:
        await subscriptions.delete(*visit.on_tenant, name)
        return done(visit.link("settings"), "The subscription is deleted.")

    return Form(
        title="Delete this subscription",
        about="Nothing more is sent to it, and its delivery log is dropped.",
        facts={"Subscription": name},
        button="Delete subscription",
        dangerous=True,
        section="settings",
        back=visit.link("settings"),
        act=act,
    )


_SUBSCRIPTION = "/t/{tenant}/subscriptions/{name}"
ROUTES = [
    page("/t/{tenant}/notifications", log, "operator"),
    form("/t/{tenant}/new-subscription", subscribe, "admin"),
    form(f"{_SUBSCRIPTION}/redeliver", redeliver, "operator"),
    form(f"{_SUBSCRIPTION}/edit", edit, "admin"),
    form(f"{_SUBSCRIPTION}/delete", delete, "admin"),
]
