"""tillwatch orders import."""

import codecs
import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from ledger.errors import Invalid
from tillwatch.cli.groups import orders
from tillwatch.cli.support import EXIT_REFUSED, json_option, operate, print_json, shown, tenant_option

if TYPE_CHECKING:
    from operations.context import Context
    from operations.importing import Outcome
    from tenants.access import Caller

_RESULTS = ("created", "updated", "unchanged", "refused")
_ERRORS_IN_JSON = 1000


def _encoding(_context: click.Context, _option: click.Parameter, name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is no text encoding; try cp1252 or utf-16") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


class _Report:
    """Every refused row goes to standard error as it is found, so a bad file takes no more memory than a good one."""

    def __init__(self, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.counts = Counter(dict.fromkeys(_RESULTS, 0))
        self.errors: list[dict[str, Any]] = []
        self.ignored_columns: set[str] = set()

    def add(self, outcomes: list["Outcome"]) -> None:
        self.counts.update(each.result for each in outcomes)
        for each in outcomes:
            if each.result == "refused":
                print(shown(f"line {each.line}{f' ({each.id})' if each.id else ''}: {each.detail}"), file=sys.stderr)
                if len(self.errors) < _ERRORS_IN_JSON:
                    self.errors.append({"line": each.line, "id": each.id, "code": each.code, "detail": each.detail})

    def print(self, as_json: bool, *, complete: bool) -> None:
        ignored = sorted(self.ignored_columns)
        if as_json:
            summary = {"dry_run": self.dry_run, "complete": complete, **self.counts}
            print_json(summary | {"ignored_columns": ignored, "errors": self.errors})
        elif complete or self.counts.total():
            counts = ", ".join(f"{count:,} {result}" for result, count in self.counts.items())
            click.echo(f"Dry run, nothing written: {counts}." if self.dry_run else f"{counts}.")
            if ignored:
                click.echo(f"Ignored columns: {shown(ignored)}.")
            if not complete:
                click.echo("Stopped before the end of the file. It is safe to run again.")


@orders.command("import")
@click.argument("file", type=click.File("rb"))
@tenant_option
@click.option("--dry-run", is_flag=True, help="Find every error and conflict, and write nothing.")
@click.option("--encoding", default="utf-8", show_default=True, callback=_encoding, help="Such as cp1252 or utf-16.")
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="Settles amounts like 1.234 and 1,234.")
@json_option
def import_orders(
    file: BinaryIO, tenant: str, dry_run: bool, encoding: str, decimal_mark: str | None, as_json: bool
) -> None:
    """Register the orders in FILE, which is CSV or JSON Lines (- for standard input). Safe to run twice.

    Columns: id, currency, and amount (19.99) or amount_minor (1999); optionally reference, account, payment and
    payment_amount; for a gateway that cannot be read, held, captured, refunded and paid_at.

    Each row stands or falls alone. Exits with 1 if any was refused.
    """
    from operations import importing
    from tillwatch.importing.rows import Rows
    from tillwatch.importing.tables import Table

    report, complete = _Report(dry_run), False

    async def run(context: "Context", caller: "Caller") -> None:
        accounts = await importing.accounts(context, caller, tenant)
        with _lines(file, encoding) as lines:
            table = Table(lines)
            report.ignored_columns = table.ignored_columns
            rows = iter(Rows(table, accounts, decimal_mark))
            async for outcomes in importing.run(context, caller, tenant, rows, dry_run=dry_run):
                report.add(outcomes)

    # The thread that parses must give way quickly to the one that holds the tenant's lock.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        operate(run)
        complete = True
    finally:
        report.print(as_json, complete=complete)
    if report.counts["refused"]:
        raise SystemExit(EXIT_REFUSED)


@contextmanager
def _lines(file: BinaryIO, encoding: str) -> Iterator[io.TextIOWrapper]:
    """The file as text, under a progress bar."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as progress:
        if size := os.fstat(file.fileno()).st_size:
            file = progress.wrap_file(file, size, description="Importing")
        else:
            progress.add_task("Importing", total=None)
        try:
            yield io.TextIOWrapper(file, encoding, newline="")
        except UnicodeError:
            raise Invalid(
                "wrong_encoding",
                f"The file is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name its encoding: "
                "--encoding cp1252 for Excel's plain CSV on Windows, --encoding utf-16 for its Unicode text.",
            ) from None


COMMANDS = ()
