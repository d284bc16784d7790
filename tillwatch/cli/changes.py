"""`tillwatch changes` and `tillwatch platform-keys`."""

from typing import Any

import click

from tillwatch.cli.support import (
    SLUG,
    Columns,
    json_option,
    operate,
    page_options,
    parsed,
    print_items,
    print_json,
    print_page,
)

_CHANGES: Columns = {name.capitalize(): name for name in ("at", "tenant", "order", "version", "status", "action")}
_KEYS: Columns = {"Id": "id", "Name": "name", "Role": "role", "Created": "created_at", "By": "created_by"}

platform_keys = click.Group("platform-keys", help="Keys with a role in every tenant.")


@click.command()
@click.option("--tenant", type=SLUG, help="Only this tenant's.")
@click.option("--wait", type=click.IntRange(0, 60), default=0, help="Seconds to wait for a change, if there is none.")
@page_options
def changes(tenant: str | None, as_json: bool, **options: Any) -> None:
    """Read the feed of changes, oldest first. `--cursor now` starts at its end."""
    from operations.changes import platform_feed, tenant_feed

    feed = operate(
        lambda context, caller: (
            tenant_feed(context, caller, tenant, **options) if tenant else platform_feed(context, caller, **options)
        )
    )
    if as_json:
        print_json(feed)
    else:
        print_items(feed["items"], _CHANGES)
        click.echo(f"Go on with: --cursor {feed['next_cursor']}", err=True)


@platform_keys.command("create")
@click.option("--name", required=True, help="Who or what will hold it.")
@click.option("--role", required=True, help="read, app, operator or admin, in every tenant.")
@json_option
def create_key(name: str, role: str, as_json: bool) -> None:
    """Make a platform key. It is shown this once, alone on standard output."""
    from operations import inputs, oversight

    new = parsed(inputs.NewKey, name=name, role=role)
    key = operate(lambda context, caller: oversight.create_key(context, caller, new))
    if as_json:
        print_json(key)
    else:
        click.echo(key["key"])


@platform_keys.command("list")
@page_options
def list_keys(as_json: bool, **paging: Any) -> None:
    """List the platform keys, without their secrets."""
    from operations import oversight

    print_page(operate(lambda context, caller: oversight.key_page(context, caller, **paging)), _KEYS, as_json)


@platform_keys.command("revoke")
@click.argument("key_id", type=SLUG)
def revoke_key(key_id: str) -> None:
    """Revoke a platform key, by its id."""
    from operations import oversight

    operate(lambda context, caller: oversight.revoke_key(context, caller, key_id))
    click.echo(f"Revoked {key_id}.")


COMMANDS = (changes, platform_keys)
