"""tillwatch tenants close, closing and reopen."""

from typing import TYPE_CHECKING

import click

from tillwatch.cli.groups import tenants
from tillwatch.cli.support import EXIT_TRY_AGAIN, json_option, operate, print_json, print_table

if TYPE_CHECKING:
    from operations.closing import ClosingView

_reason_option = click.option("--reason", required=True, help="Why, for the audit trail.")


@tenants.command()
@click.argument("tenant")
@_reason_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def close(tenant: str, reason: str, yes: bool, as_json: bool) -> None:
    """Refuse new intents and, once the old ones are settled, erase the tenant's secrets and event bodies.

    Exits with 75 while something blocks it. A worker then closes the tenant as soon as nothing does.
    """
    from operations import closing

    if not yes:
        _show(operate(lambda context, caller: closing.status(context, caller, tenant)), as_json=False)
        click.confirm(f"Close {tenant}? Its secrets cannot be brought back.", abort=True, err=True)
    view = operate(lambda context, caller: closing.close(context, caller, tenant, _checked(reason)))
    _show(view, as_json)
    if view["state"] != "closed":
        raise SystemExit(EXIT_TRY_AGAIN)


@tenants.command("closing")
@click.argument("tenant")
@json_option
def show_closing(tenant: str, as_json: bool) -> None:
    """Show what blocks a tenant's closing, or would."""
    from operations import closing

    _show(operate(lambda context, caller: closing.status(context, caller, tenant)), as_json)


@tenants.command()
@click.argument("tenant")
@_reason_option
@json_option
def reopen(tenant: str, reason: str, as_json: bool) -> None:
    """Call off a closing that is still blocked."""
    from operations import closing

    _show(operate(lambda context, caller: closing.reopen(context, caller, tenant, _checked(reason))), as_json)


def _checked(reason: str) -> str:
    from operations.inputs import Explained, parse

    return parse(Explained, {"reason": reason}).reason


def _show(view: "ClosingView", as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    erasing = " A worker is erasing its event bodies." if view["closed_at"] and not view["erased_at"] else ""
    click.echo(f"{view['tenant']} is {view['state']}.{erasing}")
    for title, obstacles in (("Blocks closing", view["blockers"]), ("Does not block it", view["warnings"])):
        if obstacles:
            print_table([], [(each["count"], each["detail"]) for each in obstacles], title)
    if intents := view["unsettled_intents"]:
        columns = ["Order", "Key", "Kind", "State", "Paused", "Needs review"]
        print_table(columns, [list(each.values()) for each in intents], "Unsettled intents")


COMMANDS = ()
