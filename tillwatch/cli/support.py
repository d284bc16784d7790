"""Running an operation from the command line, and showing its result."""

import getpass
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime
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


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Cells may hold users' text. Without `columns` there is no heading."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(columns))
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(shown(cell)) for cell in row))
    for each in table.columns:
        each.overflow = "fold"
    # In a pipe a row stays on one line, for grep.
    console = Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 100_000)
    if title:
        console.print(Text(f"\n{shown(title)}", style="bold underline"))
    console.print(table if table.row_count else "None.")


def shown(value: object) -> str:
    """One line for a person to read. A character that could steer a terminal is spelt out."""
    match value:
        case None | "" | [] | ():
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
        case list() | tuple():
            return ", ".join(map(shown, value))
        case dict():
            return " ".join(f"{shown(name)}={shown(each)}" for name, each in value.items()) or "-"
        case _:
            return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))
