"""`tillwatch accounts`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from tillwatch.cli.groups import accounts
from tillwatch.cli.support import (
    SLUG,
    Columns,
    json_option,
    operate,
    page_options,
    parsed,
    print_json,
    print_page,
    print_record,
    tenant_option,
)

if TYPE_CHECKING:
    from operations.accounts import AccountView

_COLUMNS: Columns = {
    "Account": "id",
    "Gateway": "gateway",
    "Mode": "mode",
    "Shadow": "shadow",
    "Health": lambda account: account["health"]["status"],
    "Why": lambda account: account["health"]["summary"],
}
_REJECTIONS: Columns = {"Code": "code", "Count": "count", "Last": "last_at", "Detail": "detail"}
_SECRET_FIELDS = {"credentials", "webhook_secrets"}
_SECRETS_SHAPE = '{"credentials": {...}, "webhook_secrets": [...]}'


def pairs(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if not all("=" in each for each in given):
        raise click.BadParameter("must be NAME=VALUE")
    return dict(each.split("=", 1) for each in given)


@accounts.command("set")
@click.argument("account", type=SLUG)
@tenant_option
@click.option("--gateway", required=True, help="Such as stripe or adyen. It cannot change later.")
@click.option("--mode", type=click.Choice(["test", "live"]), required=True, help="It cannot change later.")
@click.option("--secrets", "file", type=click.File("rb"), help=f"A file, or - for standard input: {_SECRETS_SHAPE}")
@click.option("--prompt", is_flag=True, help="Ask for the secrets, without echo.")
@click.option("--credential", multiple=True, callback=pairs, metavar="NAME=VALUE", help="Visible to ps. Repeatable.")
@click.option("--webhook-secret", multiple=True, help="Visible to ps. Repeatable.")
@click.option("--option", multiple=True, callback=pairs, metavar="NAME=VALUE", help="One of the gateway's options.")
@click.option("--base-url", help="Where the gateway's API is, if not at its usual address.")
@click.option("--requests-per-second", type=float, help="The account's budget, across all workers.")
@click.option("--reference-key", help="The metadata key that holds the order's reference.")
@click.option("--reference-prefix", help="For shops that share one gateway account.")
@click.option("--platform", help="Take this account's webhooks through that platform endpoint.")
@click.option("--unlink", is_flag=True, help="Take the account off its platform.")
@click.option("--shadow/--no-shadow", default=None, help="Record new intents without sending them.")
@json_option
def set_account(
    account: str,
    tenant: str,
    file: BinaryIO | None,
    prompt: bool,
    credential: dict[str, str],
    webhook_secret: tuple[str, ...],
    option: dict[str, str],
    unlink: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Add or change a gateway account. What is left out keeps its value.

    Credentials that are given replace all the old ones, and so do webhook secrets.
    """
    from operations import accounts, inputs

    if sum(map(bool, (file, prompt, credential or webhook_secret))) > 1:
        raise click.UsageError("Give the secrets in one way: --secrets, --prompt, or as arguments.")
    if unlink and fields["platform"]:
        raise click.UsageError("Give --platform or --unlink, not both.")
    if misplaced := option.keys() & inputs.AccountSettings.model_fields:
        raise click.BadParameter(f"{min(misplaced)} is not a gateway's own option", param_hint="--option")
    secrets: dict[str, Any] = {"credentials": credential or None, "webhook_secrets": list(webhook_secret) or None}
    if file or prompt:
        secrets = read_secrets(file) if file else _ask_secrets(fields["gateway"])
    settings = parsed(inputs.AccountSettings, **option, **fields, **secrets)
    if unlink:
        settings.platform = None
    view, _ = operate(lambda context, caller: accounts.save(context, caller, tenant, account, settings))
    _print_account(view, as_json)


def read_secrets(file: BinaryIO) -> dict[str, Any]:
    import msgspec

    try:
        secrets = msgspec.json.decode(file.read(), type=dict[str, Any])
    except ValueError as error:
        raise click.BadParameter(f"must hold {_SECRETS_SHAPE} ({error})", param_hint="--secrets") from None
    if not secrets or secrets.keys() - _SECRET_FIELDS:
        raise click.BadParameter(f"must hold one or both of {_SECRETS_SHAPE}, and no more", param_hint="--secrets")
    return secrets


def _ask_secrets(gateway: str) -> dict[str, Any]:
    from gateways.registry import GATEWAYS

    def ask(label: str) -> str:
        return str(click.prompt(label, default="", show_default=False, hide_input=True, err=True))

    if gateway not in GATEWAYS:
        raise click.BadParameter(f"must be one of {', '.join(GATEWAYS)}", param_hint="--gateway")
    click.echo("Leave all the credentials, or the first webhook secret, empty to keep what is stored.", err=True)
    credentials = {
        each.name: answer
        for each in GATEWAYS[gateway].spec.credentials
        if (answer := ask(each.name if each.required else f"{each.name} (optional)"))
    }
    webhook_secrets = list(iter(lambda: ask("webhook secret (empty to finish)"), ""))
    return {"credentials": credentials or None, "webhook_secrets": webhook_secrets or None}


@accounts.command("show")
@click.argument("account", type=SLUG)
@tenant_option
@json_option
def show_account(account: str, tenant: str, as_json: bool) -> None:
    """Show an account's webhook URL, settings and health. Secrets are never shown."""
    from operations import accounts

    _print_account(operate(lambda context, caller: accounts.get(context, caller, tenant, account)), as_json)


@accounts.command("list")
@tenant_option
@page_options
def list_accounts(tenant: str, as_json: bool, **paging: Any) -> None:
    """List a tenant's accounts, with their health."""
    from operations import accounts

    print_page(operate(lambda context, caller: accounts.page(context, caller, tenant, **paging)), _COLUMNS, as_json)


def _print_account(account: "AccountView", as_json: bool) -> None:
    if as_json:
        print_json(account)
        return
    health = dict(account["health"])
    print_record({**account, "health": health.pop("status"), **health}, False, {"rejections": _REJECTIONS})
