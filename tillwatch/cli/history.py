"""`tillwatch events list` and `tillwatch audit`."""

from typing import Any, get_args

import click

from tillwatch.cli.groups import events
from tillwatch.cli.support import NAME, SLUG, Columns, operate, page_options, print_page, tenant_option

_EVENTS: Columns = {
    "Received": "received_at",
    "Account": "account",
    "Event": "id",
    "Type": "type",
    "Outcome": "outcome",
    "Order": "order",
    "Detail": "detail",
}
_AUDIT: Columns = {
    "At": "at",
    "Who": "actor",
    "Action": "action",
    "Order": "order",
    "Intent": "intent",
    "Reason": "reason",
    "Detail": "detail",
}

_order_option = click.option("--order", type=NAME, help="Only this order's.")


@events.command("list")
@tenant_option
@click.option("--outcome", help="Only this outcome, such as waiting, applied, unmatched or ignored.")
@click.option("--account", type=SLUG, help="Only this account's.")
@_order_option
@click.option("--id", "event_id", type=NAME, help="Only the event with this id.")
@click.option("--type", "event_type", type=NAME, help="Only this type, as the gateway names it.")
@page_options
def list_events(tenant: str, as_json: bool, **filters: Any) -> None:
    """List events, newest first."""
    from operations import history
    from store.events import Outcome

    if filters["outcome"] not in (None, *get_args(Outcome)):
        raise click.BadParameter(f"must be one of {', '.join(get_args(Outcome))}", param_hint="--outcome")
    print_page(
        operate(lambda context, caller: history.event_page(context, caller, tenant, **filters)), _EVENTS, as_json
    )


@click.command()
@tenant_option
@_order_option
@page_options
def audit(tenant: str, as_json: bool, **filters: Any) -> None:
    """Show who changed what and why, oldest first."""
    from operations import history

    print_page(operate(lambda context, caller: history.audit_page(context, caller, tenant, **filters)), _AUDIT, as_json)


COMMANDS = (audit,)
