"""`tillwatch tenants` and `tillwatch keys`."""

from typing import Any

import click

from tillwatch.cli.groups import keys, tenants
from tillwatch.cli.support import (
    SLUG,
    json_option,
    operate,
    page_options,
    parsed,
    print_json,
    print_page,
    print_record,
    tenant_option,
)


@tenants.command("create")
@click.argument("tenant", type=SLUG)
@click.option("--name", help="What people call it. The id, if left out.")
@json_option
def create_tenant(tenant: str, name: str | None, as_json: bool) -> None:
    """Add a tenant."""
    from operations import inputs, tenancy

    new = parsed(inputs.NewTenant, id=tenant, name=name)
    print_record(operate(lambda context, caller: tenancy.create_tenant(context, caller, new)), as_json)


@tenants.command("list")
@page_options
def list_tenants(as_json: bool, **paging: Any) -> None:
    """List the tenants."""
    from operations import tenancy

    page = operate(lambda context, caller: tenancy.tenant_page(context, caller, **paging))
    print_page(page, {"Tenant": "id", "Name": "name", "Created": "created_at"}, as_json)


@tenants.command("show")
@click.argument("tenant", type=SLUG)
@json_option
def show_tenant(tenant: str, as_json: bool) -> None:
    """Show one tenant."""
    from operations import tenancy

    print_record(operate(lambda context, caller: tenancy.get_tenant(context, caller, tenant)), as_json)


@keys.command("create")
@tenant_option
@click.option("--name", required=True, help="Who or what will hold it.")
@click.option("--role", required=True, help="read, app, operator or admin. Each includes those before it.")
@json_option
def create_key(tenant: str, name: str, role: str, as_json: bool) -> None:
    """Make an API key. It is shown this once, alone on standard output."""
    from operations import inputs, tenancy

    new = parsed(inputs.NewKey, name=name, role=role)
    key = operate(lambda context, caller: tenancy.create_key(context, caller, tenant, new))
    if as_json:
        print_json(key)
    else:
        click.echo(f"Made the {role} key {key['id']}. It will not be shown again.", err=True)
        click.echo(key["key"])


@keys.command("list")
@tenant_option
@page_options
def list_keys(tenant: str, as_json: bool, **paging: Any) -> None:
    """List a tenant's keys, without their secrets."""
    from operations import tenancy

    page = operate(lambda context, caller: tenancy.key_page(context, caller, tenant, **paging))
    print_page(page, {"Id": "id", "Name": "name", "Role": "role", "Created": "created_at"}, as_json)


@keys.command("revoke")
@click.argument("key_id", type=SLUG)
@tenant_option
def revoke_key(key_id: str, tenant: str) -> None:
    """Revoke a key, by its id."""
    from operations import tenancy

    operate(lambda context, caller: tenancy.revoke_key(context, caller, tenant, key_id))
    click.echo(f"Revoked {key_id}.")
