"""tillwatch check-gateway."""

from typing import Any

import click

from tillwatch.cli import support
from tillwatch.cli.accounts import pairs


@click.command("check-gateway")
@click.argument("account", type=support.SLUG)
@support.tenant_option
@click.option("--method", multiple=True, metavar="NAME=VALUE", callback=pairs, help="A field of a saved test card.")
@click.option("--payment", metavar="ID", help="A captured test payment, of which a part is refunded.")
@click.option("--amount", default=1000, show_default=True, type=click.IntRange(100), help="Of each test payment.")
@click.option("--currency", default="USD", show_default=True)
@click.option("--wait", default=30, show_default=True, type=click.FloatRange(0, 600), help="Seconds for each outcome.")
@support.json_option
def check_gateway(account: str, tenant: str, wait: float, as_json: bool, **given: Any) -> None:
    """Try the guarantees G1 to G6 on a test account, with test money.

    Exits with 1 if one that Tillwatch relies on did not hold.
    """
    from operations import probing

    trial = support.parsed(probing.Trial, wait_seconds=wait, **given)
    findings = support.operate(lambda context, caller: probing.check(context, caller, tenant, account, trial))
    if as_json:
        support.print_json(findings)
    else:
        columns = ("Operation", "Guarantee", "Relied on", "Verdict", "Detail")
        support.print_table(columns, (list(finding.values()) for finding in findings))
    if any(each["relied_on"] and each["verdict"] == "did not hold" for each in findings):
        raise click.ClickException("A guarantee that Tillwatch relies on did not hold.")


COMMANDS = (check_gateway,)
