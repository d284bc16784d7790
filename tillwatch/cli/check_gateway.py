"""tillwatch check-gateway."""

from typing import TYPE_CHECKING

import click

from tillwatch.cli import support

if TYPE_CHECKING:
    from operations.context import Context
    from tenants.access import Caller


def _fields(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("must be NAME=VALUE")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


@click.command("check-gateway")
@click.argument("account")
@support.tenant_option
@click.option("--method", multiple=True, metavar="NAME=VALUE", callback=_fields, help="A field of a saved test card.")
@click.option("--payment", metavar="ID", help="A captured test payment, of which a part is refunded.")
@click.option("--amount", default=1000, show_default=True, type=click.IntRange(100), help="Of each test payment.")
@click.option("--currency", default="USD", show_default=True)
@click.option("--wait", default=30, show_default=True, type=click.FloatRange(0, 600), help="Seconds for each outcome.")
@support.json_option
def check_gateway(
    account: str,
    tenant: str,
    method: dict[str, str],
    payment: str | None,
    amount: int,
    currency: str,
    wait: float,
    as_json: bool,
) -> None:
    """Try the guarantees G1 to G6 on a test account, with test money.

    Exits with 1 if one that Tillwatch relies on did not hold.
    """
    from operations import inputs, probing

    async def check(context: "Context", caller: "Caller") -> list[probing.Finding]:
        given = {"method": method, "payment": payment, "amount": amount, "currency": currency, "wait_seconds": wait}
        return await probing.check(context, caller, tenant, account, inputs.parse(probing.Trial, given))

    findings = support.operate(check)
    if as_json:
        support.print_json(findings)
    else:
        columns = ("Operation", "Guarantee", "Relied on", "Verdict", "Detail")
        support.print_table(columns, (list(finding.values()) for finding in findings))
    if any(each["relied_on"] and each["verdict"] == "did not hold" for each in findings):
        raise click.ClickException("A guarantee that Tillwatch relies on did not hold.")


COMMANDS = (check_gateway,)
