"""tillwatch doctor."""

from typing import TYPE_CHECKING

import click

from tillwatch.cli.support import json_option, print_json, shown

if TYPE_CHECKING:
    from tillwatch.doctor.findings import Finding

_COLOURS = {"ok": "green", "skipped": "blue", "warning": "yellow", "failure": "red"}


@click.command()
@click.option("--tenant", help="Check only this tenant's accounts.")
@click.option("--offline", is_flag=True, help="Make no request to a gateway.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@json_option
def doctor(tenant: str | None, offline: bool, strict: bool, as_json: bool) -> None:
    """Check the installation, and say what to do about each fault. Exits with 1 if a check fails."""
    import uvloop

    from runtime import logs
    from tillwatch.doctor.examination import examine

    findings: list[Finding] = []

    async def run() -> None:
        async for finding in examine(tenant, offline=offline):
            findings.append(finding)
            if not as_json:
                _print(finding)

    logs.hush()
    uvloop.run(run())
    worst = next(status for status in ("failure", "warning", "ok") if any(each.status == status for each in findings))
    if as_json:
        print_json({"status": worst, "findings": findings})
    if worst == "failure" or (strict and worst == "warning"):
        raise SystemExit(1)


def _print(finding: "Finding") -> None:
    status = click.style(f"{finding.status:<8}", fg=_COLOURS[finding.status])
    click.echo(f"{status} {finding.check}: {shown(finding.detail)}")
    if finding.advice:
        click.echo(f"{'':<8} -> {finding.advice}")


COMMANDS = (doctor,)
