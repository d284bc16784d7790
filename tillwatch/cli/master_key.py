"""tillwatch master-key."""

import base64
import secrets
from typing import TYPE_CHECKING

import click

from tillwatch.cli.support import EXIT_REFUSED, json_option, operate, print_json, print_table

if TYPE_CHECKING:
    from operations.rotation import KeyStatus


@click.group("master-key")
def master_key() -> None:
    """Rotate the key that seals secrets and event bodies, with no downtime.

    \b
    1. Add a new key LAST in TILLWATCH_MASTER_KEYS, and restart every process in turn.
    2. Move it FIRST, and restart every process in turn.
    3. Run `reseal`. When it exits with 0, remove the old key.
    """


@master_key.command()
@json_option
def new(as_json: bool) -> None:
    """Print a new random key."""
    key = base64.b64encode(secrets.token_bytes(32)).decode()
    if as_json:
        print_json({"key": key})
    else:
        click.echo(key)


@master_key.command()
@json_option
def status(as_json: bool) -> None:
    """Count what each key seals. Exits with 1 unless everything is under the first."""
    from operations import rotation

    _report(operate(rotation.status), as_json)


@master_key.command()
@json_option
def reseal(as_json: bool) -> None:
    """Seal everything again under the first key. Safe to repeat. Exits with 1 if anything is left."""
    from rich.console import Console

    from operations import rotation

    with Console(stderr=True).status("Resealing") as spinner:
        result = operate(
            lambda context, caller: rotation.reseal(
                context, caller, lambda count: spinner.update(f"Resealed {count:,}")
            )
        )
    if not as_json:
        click.echo(f"Resealed {result['resealed']:,} values; {result['unopened']:,} could not be opened.")
    _report(result, as_json)


def _report(found: "KeyStatus", as_json: bool) -> None:
    if as_json:
        print_json(found)
    else:
        print_table(
            ["Key", "Standing", "Seals"], [(use["key"], use["standing"], use["values"]) for use in found["keys"]]
        )
        click.echo(_advice(found))
    if not found["done"]:
        raise SystemExit(EXIT_REFUSED)


def _advice(found: "KeyStatus") -> str:
    if found["done"]:
        return "Everything is under the first key. Once every process has it first, the others can go."
    if any(use["standing"] == "missing" for use in found["keys"]):
        return "Values are sealed under a key that is not in TILLWATCH_MASTER_KEYS. Put it back, then reseal."
    return "Keep every key for now. Check that every process has the same key first, then: tillwatch master-key reseal"


COMMANDS = (master_key,)
