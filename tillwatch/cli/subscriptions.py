"""`tillwatch subscriptions`."""

from typing import Any

import click

from tillwatch.cli.support import (
    NAME,
    SLUG,
    Columns,
    json_option,
    operate,
    page_options,
    parsed,
    print_page,
    print_record,
    tenant_option,
)

_SUBSCRIPTIONS: Columns = {
    "Name": "name",
    "URL": "url",
    "Status": "status",
    "Last error": "last_error",
    "Behind since": "behind_since",
}
_DELIVERIES: Columns = {
    "Delivery": "id",
    "Order": "order",
    "Version": "version",
    "State": "state",
    "Attempts": lambda each: len(each["attempts"]),
    "Last answer": lambda each: each["attempts"][-1]["status"] or each["attempts"][-1]["error"],
    "Next attempt": "next_attempt_at",
}

group = click.Group("subscriptions", help="Where a tenant's changes are posted, and the log of it.")
_name_argument = click.argument("name", type=SLUG)


@group.command("set")
@_name_argument
@click.argument("url")
@tenant_option
@click.option("--max-attempts", type=int, help="For each change. 24 by default: nearly three days.")
@click.option("--rotate-secret", is_flag=True, help="Make a new secret. The old one signs beside it for a day.")
@json_option
def save(name: str, tenant: str, as_json: bool, **given: Any) -> None:
    """Add or change a subscription, and show the secret that signs its notifications."""
    from operations import subscriptions

    settings = parsed(subscriptions.SubscriptionSettings, **given)
    print_record(
        operate(lambda context, caller: subscriptions.save(context, caller, tenant, name, settings))[0], as_json
    )


@group.command("list")
@tenant_option
@page_options
def list_subscriptions(tenant: str, as_json: bool, **paging: Any) -> None:
    """List a tenant's subscriptions, and how each is doing."""
    from operations import subscriptions

    print_page(
        operate(lambda context, caller: subscriptions.page(context, caller, tenant, **paging)), _SUBSCRIPTIONS, as_json
    )


@group.command()
@_name_argument
@tenant_option
def delete(name: str, tenant: str) -> None:
    """End a subscription. What it has not yet posted is dropped."""
    from operations import subscriptions

    operate(lambda context, caller: subscriptions.delete(context, caller, tenant, name))
    click.echo(f"Deleted {name}.")


@group.command("deliveries")
@_name_argument
@tenant_option
@click.option("--state", type=click.Choice(["pending", "delivered", "failed"]), help="Only in this state.")
@click.option("--order", type=NAME, help="Only this order's.")
@page_options
def list_deliveries(name: str, tenant: str, as_json: bool, **filters: Any) -> None:
    """Show a subscription's delivery log, newest first."""
    from operations import deliveries

    print_page(
        operate(lambda context, caller: deliveries.page(context, caller, tenant, name, **filters)), _DELIVERIES, as_json
    )


@group.command()
@_name_argument
@click.argument("delivery", type=NAME, required=False)
@tenant_option
@json_option
def redeliver(name: str, delivery: str | None, tenant: str, as_json: bool) -> None:
    """Post one delivery again or, if none is named, all that are failed or pending."""
    from operations import deliveries

    print_record(
        operate(lambda context, caller: deliveries.redeliver(context, caller, tenant, name, delivery)), as_json
    )


COMMANDS = (group,)
