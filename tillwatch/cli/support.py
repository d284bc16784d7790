"""Running an operation from the command line, and showing its result."""

import getpass
import json
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ledger.errors import Invalid, Refusal, Unavailable
from tillwatch.cli.processes import checked_settings

if TYPE_CHECKING:
    from pydantic import BaseModel

    from operations.context import Context
    from tenants.access import Caller

Result = TypeVar("Result")
Shape = TypeVar("Shape", bound="BaseModel")
Command = TypeVar("Command", bound=Callable[..., Any])
# A heading, and the field that it shows or a function of the whole item.
Columns = Mapping[str, str | Callable[[Any], object]]

EXIT_REFUSED, EXIT_TRY_AGAIN = 1, 75
_AMOUNTS = {"amount", "authorized", "captured", "refunded", "refund_pending", "disputed", "charged_back"}


def checked(rule: str) -> Callable[[str], str]:
    """A parameter type that holds text to the API's rule of this name in `operations.inputs`."""

    def text(value: str) -> str:
        from pydantic import TypeAdapter, ValidationError

        from operations import inputs

        try:
            return str(TypeAdapter(getattr(inputs, rule)).validate_python(value))
        except ValidationError as error:
            raise click.BadParameter(inputs.invalid(error.errors()).detail) from None

    return text


SLUG, NAME, REASON = checked("Slug"), checked("Name"), checked("Reason")

tenant_option = click.option(
    "--tenant", type=SLUG, required=True, envvar="TILLWATCH_TENANT", show_envvar=True, help="The tenant's id."
)
reason_option = click.option("--reason", type=REASON, required=True, help="Why, for the audit trail.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def page_options(command: Command) -> Command:
    limit = click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True, help="Rows a page.")
    cursor = click.option("--cursor", help="Go on from where the last page ended.")
    return limit(cursor(json_option(command)))


def parsed(shape: type[Shape], /, **given: object) -> Shape:
    """Options that were not given are left out. Bad input is a usage error, found before anything is touched."""
    from operations.inputs import parse

    try:
        return parse(shape, {name: value for name, value in given.items() if value is not None})
    except Invalid as refusal:
        raise click.UsageError(refusal.detail) from None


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
        failure = click.ClickException(f"{shown(refusal.detail)} ({refusal.code})")
        failure.exit_code = EXIT_TRY_AGAIN if isinstance(refusal, Unavailable) else EXIT_REFUSED  # type: ignore[misc,unused-ignore]
        raise failure from None


def print_json(value: Any) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def print_page(page: Mapping[str, Any], columns: Columns, as_json: bool) -> None:
    if as_json:
        print_json(page)
        return
    print_items(page["items"], columns)
    if page["next_cursor"]:
        click.echo(f"There is more: --cursor {page['next_cursor']}", err=True)


def print_items(items: Iterable[Any], columns: Columns, title: str = "") -> None:
    rows = ([item[each] if isinstance(each, str) else each(item) for each in columns.values()] for item in items)
    print_table(list(columns), rows, title)


def print_record(record: Mapping[str, Any], as_json: bool, parts: Mapping[str, Columns] | None = None) -> None:
    """A field to a line, then a table for each of `parts` that has rows."""
    if as_json:
        print_json(record)
        return
    parts, currency = parts or {}, record.get("currency")
    fields = {name: value for name, value in record.items() if name not in parts}
    if currency:
        fields |= {name: money(name)(record) for name in _AMOUNTS.intersection(fields)}
    print_table((), fields.items())
    for name, columns in parts.items():
        if record[name]:
            print_items(record[name], columns, name.capitalize())


def money(field: str) -> Callable[[Any], str | None]:
    """A column that shows an amount in its item's currency."""

    def cell(item: Any) -> str | None:
        from ledger.money import display

        return display(item[field], item["currency"]) if item["currency"] else None

    return cell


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
