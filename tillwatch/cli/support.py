"""Running an operation from the command line, and showing its result."""

import getpass
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ledger.errors import Refusal, Unavailable
from tillwatch.cli.processes import checked_settings

if TYPE_CHECKING:
    from operations.context import Context
    from tenants.access import Caller

Result = TypeVar("Result")

EXIT_REFUSED, EXIT_TRY_AGAIN = 1, 75

tenant_option = click.option("--tenant", required=True, envvar="TILLWATCH_TENANT", help="The tenant's id.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def operate(operation: Callable[["Context", "Caller"], Awaitable[Result]]) -> Result:
    """Whoever holds the settings holds the admin token, so the caller is the owner, under their login name."""
    import uvloop

    from tenants.access import Caller
    from tillwatch.wiring import open_context

    settings = checked_settings()

    async def run() -> Result:
        async with open_context(settings) as context:
            return await operation(context, Caller(f"cli:{getpass.getuser()}", "owner", None))

    try:
        return uvloop.run(run())
    except Refusal as refusal:
        failure = click.ClickException(f"{refusal.detail} ({refusal.code})")
        failure.exit_code = EXIT_TRY_AGAIN if isinstance(refusal, Unavailable) else EXIT_REFUSED  # type: ignore[misc,unused-ignore]
        raise failure from None


def print_json(value: Any) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)))
