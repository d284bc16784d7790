"""Tenants, their settings, and API keys: a tenant's own, and the platform's."""

from collections.abc import Sequence

from starlette.responses import Response

from operations import accounts, oversight, paging, subscriptions, tenancy
from operations.inputs import NewKey, NewTenant, parse
from operations.sessions import Done
from tillwatch.console.forms import Field, Form, Values, done, filled, form
from tillwatch.console.rendering import url
from tillwatch.console.visits import Visit, page

_ROLES = {
    "read": "Read: sees orders, intents and events",
    "app": "App: also registers orders and moves money",
    "operator": "Operator: also pauses, forces, cancels and replays",
    "admin": "Admin: also changes accounts, keys and subscriptions",
}


async def tenants(visit: Visit) -> Response:
    found = await tenancy.tenant_page(visit.context, visit.caller, paging.LIMIT_DEFAULT, visit.query("cursor"))
    return visit.show("tenants", page=found)


async def new_tenant(visit: Visit) -> Form:
    async def act(values: Values) -> Done:
        new = parse(NewTenant, filled(values, "id", "name"))
        tenant = await tenancy.create_tenant(visit.context, visit.caller, new)
        return done(
            url("t", tenant["id"], "settings"), "The tenant is created. Connect its gateway, then create a key."
        )

    return Form(
        title="New tenant",
        about="A tenant is one merchant, with gateway accounts, keys and orders of its own.",
        fields=[
            Field("name", "Name"),
            Field("id", "Tenant id", hint="Part of its URLs. It cannot be changed later.", codes=["tenant_exists"]),
        ],
        button="Create tenant",
        section="tenants",
        back=url("tenants"),
        act=act,
    )


async def of_tenant(visit: Visit) -> Response:
    has = visit.caller.has
    return visit.show(
        "settings",
        accounts=(await accounts.page(*visit.on_tenant))["items"],
        keys=await tenancy.key_page(*visit.on_tenant, **visit.paging) if has("admin") else None,
        subscriptions=(await subscriptions.page(*visit.on_tenant))["items"] if has("operator") else None,
    )


async def of_platform(visit: Visit) -> Response:
    keys = await oversight.key_page(visit.context, visit.caller, **visit.paging)
    return visit.show("settings", accounts=None, keys=keys, subscriptions=None)


async def new_key(visit: Visit) -> Form:
    async def act(values: Values) -> Done:
        new = parse(NewKey, filled(values, "name", "role"))
        if visit.tenant:
            key = (await tenancy.create_key(*visit.on_tenant, new))["key"]
        else:
            key = (await oversight.create_key(visit.context, visit.caller, new))["key"]
        return done(visit.link("settings"), "Copy the key now. It is not shown again.", key)

    return Form(
        title="Create a key" if visit.tenant else "Create a platform key",
        about=f"It works in {'this' if visit.tenant else 'every'} tenant, for the API and for this console.",
        fields=[
            Field("name", "Name", hint="Whose it is. The audit trail shows this."),
            Field("role", "Role", "select", choices=_ROLES),
        ],
        button="Create key",
        section="settings",
        back=visit.link("settings"),
        act=act,
    )


async def revoke_key(visit: Visit) -> Form:
    key_id = visit.segment("key")

    async def act(_: Values) -> Done:
        if visit.tenant:
            await tenancy.revoke_key(*visit.on_tenant, key_id)
        else:
            await oversight.revoke_key(visit.context, visit.caller, key_id)
        return done(visit.link("settings"), "The key is revoked.")

    return Form(
        title="Revoke this key",
        about="It stops working within two seconds, and whoever uses it here is signed out. This cannot be undone.",
        facts={"Key": await _name_of_key(visit, key_id)},
        button="Revoke key",
        dangerous=True,
        section="settings",
        back=visit.link("settings"),
        act=act,
    )


async def _name_of_key(visit: Visit, key_id: str) -> str:
    keys: Sequence[tenancy.KeyView]
    if visit.tenant:
        keys = (await tenancy.key_page(*visit.on_tenant, paging.LIMIT_MAX))["items"]
    else:
        keys = (await oversight.key_page(visit.context, visit.caller, paging.LIMIT_MAX))["items"]
    return next((f"{each['name']} ({key_id})" for each in keys if each["id"] == key_id), key_id)


ROUTES = [
    page("/tenants", tenants),
    form("/new-tenant", new_tenant, "owner"),
    page("/settings", of_platform, "owner"),
    form("/new-key", new_key, "owner"),
    form("/keys/{key}/revoke", revoke_key, "owner"),
    page("/t/{tenant}/settings", of_tenant),
    form("/t/{tenant}/new-key", new_key, "admin"),
    form("/t/{tenant}/keys/{key}/revoke", revoke_key, "admin"),
]
