"""`tillwatch intents`."""

from collections.abc import Callable
from typing import Any, get_args

import click

from ledger.abilities import Kind
from ledger.intents import State
from ledger.steering import Action, Verdict
from tillwatch.cli.groups import intents
from tillwatch.cli.support import (
    NAME,
    SLUG,
    Columns,
    Command,
    json_option,
    money,
    operate,
    page_options,
    parsed,
    print_page,
    print_record,
    reason_option,
    tenant_option,
)

INTENT_COLUMNS: Columns = {
    "Key": "key",
    "Kind": "kind",
    "Amount": money("amount"),
    "State": lambda intent: [intent["state"], *filter(intent.get, ("paused", "needs_review", "cancel_requested"))],
    "Tries": lambda intent: len(intent["attempts"]),
    "Code": "code",
    "Next try": "next_attempt_at",
}
_ATTEMPTS: Columns = {"#": "number", "Started": "started_at", "Outcome": "outcome", "Code": "code", "Detail": "detail"}
_PAUSES: Columns = {
    "Kind": lambda pause: pause["kind"] or "any",
    "Account": lambda pause: pause["account"] or "any",
    "Since": "since",
    "Reason": "reason",
}
_SHADOW: Columns = {
    "Order": lambda line: line["intent"]["order"],
    "Key": lambda line: line["intent"]["key"],
    "Kind": lambda line: line["intent"]["kind"],
    "Amount": lambda line: money("amount")(line["intent"]),
    "Would": "would",
    "Gateway shows": lambda line: [
        money("amount")(line["intent"] | {"amount": each}) for each in line["gateway_shows"]
    ],
    "Finding": "finding",
}
_ACTIONS: dict[Action, str] = {
    "pause": "Hold intents back. With --all, later ones are held too.",
    "resume": "Let paused intents go on. With --all, lift a tenant-wide pause.",
    "force": "Make intents due now, even past their bounds. The gateway is still read first.",
    "cancel": "Stop further sends. An unknown attempt stays pending. --all needs --kind.",
}


def _naming_one(*, required: bool) -> Callable[[Command], Command]:
    order = click.option("--order", type=NAME, required=required, help="The order's id.")
    key = click.option("--key", type=NAME, required=required, help="The intent's business key.")
    return lambda command: tenant_option(order(key(command)))


def _narrowing(command: Command) -> Command:
    kind = click.option("--kind", type=click.Choice(get_args(Kind)), help="Only this kind.")
    return kind(click.option("--account", type=SLUG, help="Only this account's.")(command))


@intents.command("list")
@tenant_option
@click.option("--state", "states", type=click.Choice(get_args(State)), multiple=True, help="Only these. Repeatable.")
@_narrowing
@click.option("--needs-review", is_flag=True, help="Only those that wait for a person.")
@page_options
def list_intents(tenant: str, as_json: bool, **filters: Any) -> None:
    """List intents, newest first."""
    from operations import intents

    page = operate(lambda context, caller: intents.page(context, caller, tenant, **filters))
    print_page(page, {"Order": "order", **INTENT_COLUMNS}, as_json)


@intents.command("show")
@_naming_one(required=True)
@json_option
def show_intent(tenant: str, order: str, key: str, as_json: bool) -> None:
    """Show one intent, with every attempt."""
    from operations import intents

    print_record(
        operate(lambda context, caller: intents.get(context, caller, tenant, order, key)),
        as_json,
        {"attempts": _ATTEMPTS},
    )


@intents.command("shadow")
@tenant_option
@click.option("--differences", "differences_only", is_flag=True, help="Only where we would have acted differently.")
@page_options
def shadow_report(tenant: str, as_json: bool, **filters: Any) -> None:
    """Compare shadowed intents with what the gateway shows."""
    from operations import intents

    print_page(
        operate(lambda context, caller: intents.shadow_report(context, caller, tenant, **filters)), _SHADOW, as_json
    )


@intents.command("resolve")
@_naming_one(required=True)
@click.option("--outcome", type=click.Choice(get_args(Verdict)), required=True, help="What the gateway did.")
@click.option("--gateway-id", help="The gateway's id for the capture, refund or payment.")
@reason_option
@json_option
def resolve_intent(tenant: str, order: str, key: str, as_json: bool, **verdict: Any) -> None:
    """Record your verdict on one intent. The gateway's evidence still overrides it."""
    from operations import inputs, steering

    resolution = parsed(inputs.Resolution, **verdict)
    intent = operate(lambda context, caller: steering.resolve(context, caller, tenant, order, key, resolution))
    print_record(intent, as_json, {"attempts": _ATTEMPTS})


def _add_action(action: Action, summary: str) -> None:
    @intents.command(action, help=f"{summary}\n\nName one intent with --order and --key, or give --all.")
    @_naming_one(required=False)
    @click.option("--all", "whole", is_flag=True, help="The whole tenant, or what --kind and --account select.")
    @_narrowing
    @reason_option
    @json_option
    def steer(
        tenant: str, order: str | None, key: str | None, whole: bool, reason: str, as_json: bool, **scope: Any
    ) -> None:
        from operations import inputs, steering

        if whole and not (order or key):
            selection = parsed(inputs.Selection, reason=reason, **scope)
            steered = operate(lambda context, caller: steering.steer_tenant(context, caller, tenant, action, selection))
            print_record(steered, as_json, {"pauses": _PAUSES})
        elif order and key and not (whole or any(scope.values())):
            intent = operate(
                lambda context, caller: steering.steer(context, caller, tenant, order, key, action, reason)
            )
            print_record(intent, as_json, {"attempts": _ATTEMPTS})
        else:
            raise click.UsageError("Give either --order and --key, or --all. --kind and --account go with --all.")


for _action, _summary in _ACTIONS.items():
    _add_action(_action, _summary)
