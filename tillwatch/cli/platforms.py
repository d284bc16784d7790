"""`tillwatch platforms`."""

from typing import Any, BinaryIO

import click

from tillwatch.cli.accounts import read_secrets
from tillwatch.cli.support import SLUG, Columns, json_option, operate, page_options, parsed, print_page, print_record

platforms = click.Group("platforms", help="One gateway key and webhook endpoint for many tenants' accounts.")

_COLUMNS: Columns = {
    "Platform": "id",
    "Gateway": "gateway",
    "Mode": "mode",
    "Webhook URL": "webhook_url",
    "Last refusal": "rejected_at",
    "Why": "rejection",
}


@platforms.command("set")
@click.argument("platform", type=SLUG)
@click.option("--gateway", required=True, help="It cannot change later.")
@click.option("--mode", type=click.Choice(["test", "live"]), required=True, help="It cannot change later.")
@click.option(
    "--secrets", "file", type=click.File("rb"), help="A JSON file as for an account, or - for standard input."
)
@click.option("--base-url", help="Where the gateway's API is, if not at its usual address.")
@json_option
def set_platform(platform: str, file: BinaryIO | None, as_json: bool, **fields: Any) -> None:
    """Add or change a platform. What is left out keeps its value, and a new key reaches every linked account."""
    from operations.platforms import PlatformSettings, save

    settings = parsed(PlatformSettings, **fields, **read_secrets(file) if file else {})
    print_record(operate(lambda context, caller: save(context, caller, platform, settings))[0], as_json)


@platforms.command("list")
@page_options
def list_platforms(as_json: bool, **paging: Any) -> None:
    """List the platforms. Secrets are never shown."""
    from operations.platforms import page

    print_page(operate(lambda *who: page(*who, **paging)), _COLUMNS, as_json)


COMMANDS = (platforms,)
