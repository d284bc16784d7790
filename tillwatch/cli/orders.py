"""`tillwatch orders`."""

from typing import Any, get_args

import click

from ledger.orders import Status
from tillwatch.cli.groups import orders
from tillwatch.cli.intents import INTENT_COLUMNS
from tillwatch.cli.support import (
    EXIT_TRY_AGAIN,
    NAME,
    REASON,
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

_COLUMNS: Columns = {
    "Order": "id",
    "Status": "status",
    "Amount": money("amount"),
    "Captured": money("captured"),
    "Refunded": money("refunded"),
    "Attention": "attention",
    "Created": "created_at",
}
_PARTS: dict[str, Columns] = {
    "payments": {
        "Account": "account",
        "Payment": "id",
        "Status": "status",
        "Amount": money("amount"),
        "Captured": money("captured"),
        "Refunded": money("refunded"),
        "Problem": "problem",
    },
    "intents": INTENT_COLUMNS,
}


def _naming_one(command: Command) -> Command:
    return click.argument("order", type=NAME)(tenant_option(json_option(command)))


@orders.command("register")
@_naming_one
@click.option("--amount", type=int, required=True, help="In minor units: 1999 is 19.99 USD.")
@click.option("--currency", required=True, help="An ISO 4217 code.")
@click.option("--reference", help="What the gateway's payment carries. The order's id, if left out.")
@click.option("--mode", type=click.Choice(["test", "live"]), help="Count only payments of this mode.")
def register_order(order: str, tenant: str, as_json: bool, **given: Any) -> None:
    """Add an order, or change one that holds no money yet."""
    from operations import inputs, registering

    terms = parsed(inputs.OrderTerms, **given)
    view, _ = operate(lambda context, caller: registering.register(context, caller, tenant, order, terms))
    print_record(view, as_json, _PARTS)


@orders.command("show")
@_naming_one
def show_order(order: str, tenant: str, as_json: bool) -> None:
    """Show an order, with its payments and intents."""
    from operations import orders

    print_record(operate(lambda context, caller: orders.get(context, caller, tenant, order)), as_json, _PARTS)


@orders.command("list")
@tenant_option
@click.option("--status", type=click.Choice(get_args(Status)), help="Only this status.")
@click.option("--attention", is_flag=True, help="Only those that a person must see.")
@click.option("--reference", type=NAME, help="Only the order with this reference.")
@page_options
def list_orders(tenant: str, as_json: bool, **filters: Any) -> None:
    """List orders, newest first."""
    from operations import orders

    print_page(operate(lambda context, caller: orders.page(context, caller, tenant, **filters)), _COLUMNS, as_json)


@orders.command("sync")
@_naming_one
@click.option("--wait", type=click.IntRange(0, 60), default=20, show_default=True, help="Seconds to wait for it.")
def sync_order(order: str, tenant: str, as_json: bool, wait: int) -> None:
    """Have a worker read the order's payments now. Exits 75 if the wait ends first."""
    from operations import orders

    view, fresh = operate(lambda context, caller: orders.sync(context, caller, tenant, order, wait))
    print_record(view, as_json, _PARTS)
    if wait and not fresh:
        click.echo("The read is still queued, so this may be stale. Are a worker and the gateway up?", err=True)
        raise SystemExit(EXIT_TRY_AGAIN)


@orders.command("cancel")
@_naming_one
@click.option("--reason", type=REASON, help="Why, for the audit trail.")
def cancel_order(order: str, tenant: str, as_json: bool, reason: str | None) -> None:
    """Mark an order canceled, for good. No money is moved."""
    from operations import orders

    print_record(
        operate(lambda context, caller: orders.cancel(context, caller, tenant, order, reason)), as_json, _PARTS
    )


@orders.command("attach")
@_naming_one
@click.option("--account", required=True, help="The gateway account that has the payment.")
@click.option("--payment", "id", required=True, help="The gateway's id of the payment or checkout session.")
@click.option("--amount", type=int, help="The part of the order that it pays, in minor units. All, if left out.")
def attach_payment(order: str, tenant: str, as_json: bool, **given: Any) -> None:
    """Give an order a payment that does not carry its reference."""
    from operations import inputs, registering

    payment = parsed(inputs.Attachment, **given)
    print_record(
        operate(lambda context, caller: registering.attach(context, caller, tenant, order, payment)), as_json, _PARTS
    )


@orders.command("dismiss")
@_naming_one
@click.option("--flag", required=True, help="One of the order's attention flags, such as overpaid.")
@reason_option
def dismiss_flag(order: str, tenant: str, as_json: bool, **given: Any) -> None:
    """Clear an attention flag. A new cause raises it again."""
    from operations import inputs, orders

    dismissal = parsed(inputs.Dismissal, **given)
    print_record(
        operate(lambda context, caller: orders.dismiss(context, caller, tenant, order, dismissal)), as_json, _PARTS
    )
