"""A tenant's gateway accounts: connecting one, changing it, and rotating its secrets."""

from typing import Any

from starlette.responses import Response

from gateways.contract import Spec
from operations import accounts, onboarding
from operations.accounts import AccountView
from operations.inputs import AccountSettings, parse
from operations.sessions import Done
from tillwatch.console import wording
from tillwatch.console.forms import Field, Form, Values, done, filled, form, number_in, unused_name
from tillwatch.console.visits import Visit, page

_NEVER_SHOWN = "Stored sealed, and never shown again."


async def one(visit: Visit) -> Response:
    takes_secret = await onboarding.takes_secret(*visit.on_tenant, visit.segment("account"))
    return visit.show("account", account=await _account(visit), takes_secret=takes_secret)


async def _account(visit: Visit) -> AccountView:
    return await accounts.get(*visit.on_tenant, visit.segment("account"))


def _label(name: str) -> str:
    return wording.words(name).replace("Api ", "API ")


def _credential_fields(spec: Spec) -> list[Field]:
    return [Field(each.name, _label(each.name), "secret", _NEVER_SHOWN, each.required) for each in spec.credentials]


def _setting_fields(visit: Visit, spec: Spec, now: AccountView | None) -> list[Field]:
    fields = [
        Field(
            each.name,
            _label(each.name),
            "select" if each.choices else "text",
            required=each.required,
            value=now["options"].get(each.name, "") if now else "",
            choices={"": "Choose"} | {choice: choice for choice in each.choices},
        )
        for each in spec.options
    ]
    fields += [
        Field(
            "reference_key",
            "Reference key",
            hint="The metadata field in which a payment carries its order's reference.",
            value=now["reference_key"] if now else "order_id",
        ),
        Field(
            "reference_prefix",
            "Reference prefix",
            hint="Only for shops that share one gateway account: each needs its own.",
            required=False,
            value=now["reference_prefix"] if now else "",
            codes=["gateway_account_shared"],
        ),
        Field(
            "requests_per_second",
            "Requests per second",
            hint="Keep it well under the gateway's limit, which the checkout shares.",
            value=f"{now['requests_per_second'] if now else spec.requests_per_second:.10g}",
        ),
    ]
    if visit.caller.has("owner"):
        hint, address = "Leave it empty, unless the gateway is a sandbox or behind a proxy.", now and now["base_url"]
        fields.append(Field("base_url", "Gateway address", hint=hint, required=False, value=str(address or "")))
    hint, shadow = "Record what would be sent, and send nothing.", "on" if now and now["shadow"] else ""
    return [*fields, Field("shadow", "Shadow mode", "checkbox", hint, required=False, value=shadow)]


def _credentials(spec: Spec, values: Values) -> dict[str, Any]:
    return {"credentials": filled(values, *(each.name for each in spec.credentials))}


def _settings(visit: Visit, spec: Spec, values: Values) -> dict[str, Any]:
    return {
        "requests_per_second": number_in(values, "requests_per_second"),
        "reference_prefix": values.get("reference_prefix", "").strip(),
        "shadow": "shadow" in values,
        **({"base_url": values.get("base_url", "").strip() or None} if visit.caller.has("owner") else {}),
        **filled(values, "reference_key", *(each.name for each in spec.options)),
    }


async def connect(visit: Visit) -> Form:
    specs = onboarding.gateways()
    spec = specs[visit.choice("gateway", specs) or next(iter(specs))]

    async def act(values: Values) -> Done:
        account_id = await unused_name(values, "id", lambda name: accounts.get(*visit.on_tenant, name))
        given = {"gateway": spec.name, "mode": values["mode"], **_credentials(spec, values)}
        settings = parse(AccountSettings, given | _settings(visit, spec, values))
        await accounts.save(*visit.on_tenant, account_id, settings)
        return done(visit.link("accounts", account_id), "The account is saved. Now set up its webhook.")

    return Form(
        title=f"Connect {spec.title}",
        about="The next page gives the webhook URL to enter at the gateway.",
        tabs=[(each.title, visit.here(gateway=each.name), each is spec) for each in specs.values()],
        fields=[
            Field("id", "Account id", hint="Part of the webhook URL.", value=spec.name),
            Field("mode", "Mode", "select", "It cannot be changed later.", choices={"test": "Test", "live": "Live"}),
            *_credential_fields(spec),
            *_setting_fields(visit, spec, None),
        ],
        button="Connect account",
        section="settings",
        back=visit.link("settings"),
        act=act,
    )


def _changing(visit: Visit, account: AccountView, **rest: Any) -> Form:
    facts = {"Account": account["id"], "Gateway": f"{_spec(account).title}, {account['mode']} mode"}
    return Form(facts=facts, section="settings", back=visit.link("accounts", account["id"]), **rest)


def _spec(account: AccountView) -> Spec:
    return onboarding.gateways()[account["gateway"]]


async def _save(visit: Visit, account: AccountView, changes: dict[str, Any]) -> Done:
    settings = parse(AccountSettings, {"gateway": account["gateway"], "mode": account["mode"], **changes})
    await accounts.save(*visit.on_tenant, account["id"], settings)
    return done(visit.link("accounts", account["id"]), "The account is saved.")


async def edit(visit: Visit) -> Form:
    account = await _account(visit)
    return _changing(
        visit,
        account,
        title="Edit the account",
        about="Its credentials and webhook secrets stay as they are.",
        fields=_setting_fields(visit, _spec(account), account),
        button="Save account",
        act=lambda values: _save(visit, account, _settings(visit, _spec(account), values)),
    )


async def replace_credentials(visit: Visit) -> Form:
    account = await _account(visit)
    return _changing(
        visit,
        account,
        title="Replace the credentials",
        about="All are replaced, the optional ones too. They are in use within two seconds.",
        fields=_credential_fields(_spec(account)),
        button="Replace credentials",
        act=lambda values: _save(visit, account, _credentials(_spec(account), values)),
    )


async def add_secret(visit: Visit) -> Form:
    account = await _account(visit)

    async def act(values: Values) -> Done:
        await onboarding.add_secret(*visit.on_tenant, account["id"], values["webhook_secrets"])
        return done(visit.link("accounts", account["id"]), "The secret is added.")

    return _changing(
        visit,
        account,
        title="Add a webhook secret",
        about="Earlier secrets keep working until you retire them, so no delivery is refused during a rotation.",
        fields=[Field("webhook_secrets", "Webhook secret", "secret", _NEVER_SHOWN, codes=["invalid_request"])],
        button="Add secret",
        act=act,
    )


async def retire_secrets(visit: Visit) -> Form:
    account = await _account(visit)

    async def act(_: Values) -> Done:
        await onboarding.retire_old_secrets(*visit.on_tenant, account["id"])
        return done(visit.link("accounts", account["id"]), "Only the newest secret is accepted now.")

    return _changing(
        visit,
        account,
        title="Retire the old secrets",
        about="Only the secret that was added last is kept. Do this once the gateway signs with it.",
        button="Retire old secrets",
        dangerous=True,
        act=act,
    )


_ACCOUNT = "/t/{tenant}/accounts/{account}"
ROUTES = [
    form("/t/{tenant}/new-account", connect, "admin"),
    page(_ACCOUNT, one),
    form(f"{_ACCOUNT}/edit", edit, "admin"),
    form(f"{_ACCOUNT}/credentials", replace_credentials, "admin"),
    form(f"{_ACCOUNT}/add-secret", add_secret, "admin"),
    form(f"{_ACCOUNT}/retire-secrets", retire_secrets, "admin"),
]
