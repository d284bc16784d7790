"""tillwatch movements."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from tillwatch.cli.support import operate, tenant_option

if TYPE_CHECKING:
    from operations.context import Context
    from tenants.access import Caller


@click.group()
def movements() -> None:
    """Captures, refunds and disputes, for closing the month."""


@movements.command()
@tenant_option
@click.option("--from", "start", metavar="WHEN", help="An ISO 8601 date or time, included.")
@click.option("--to", "end", metavar="WHEN", help="An ISO 8601 date or time, not included.")
@click.option("--timezone", default="UTC", show_default=True, help="For dates, and for the times that are written.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Default: standard output.")
@click.option("--verbatim", is_flag=True, help="For programs: no byte-order mark, no apostrophe before risky text.")
@click.option("--json", "as_json", is_flag=True, help="Write JSON Lines instead of CSV.")
def export(
    tenant: str, start: str | None, end: str | None, timezone: str, output: Path | None, verbatim: bool, as_json: bool
) -> None:
    """Write every capture, refund and dispute of a period as CSV, oldest first."""
    from operations import movements

    async def write(context: "Context", caller: "Caller") -> None:
        within = movements.period(start, end, timezone)
        form: movements.Form = "json" if as_json else "verbatim" if verbatim else "spreadsheet"
        async for chunk in await movements.export(context, caller, tenant, within, form):
            file.write(chunk)

    with _whole_or_nothing(output) as file:
        operate(write)


@contextmanager
def _whole_or_nothing(path: Path | None) -> Iterator[IO[bytes]]:
    """Half a month must not pass for a whole one."""
    if path is None:
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
            with path.open("wb") as file:
                yield file
            return
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".export-") as directory:
            with Path(directory, "part").open("wb") as file:
                yield file
            Path(file.name).replace(path.resolve())
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}.") from None


COMMANDS = (movements,)
