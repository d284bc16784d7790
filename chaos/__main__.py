"""The command behind scripts/chaos."""

import gc
import resource
import tempfile
from pathlib import Path

import click
import uvloop

from chaos import campaign
from chaos.checker import report
from chaos.run import Plan

_OPEN_FILES = 8192


@click.command()
@click.option("--seed", default=1, show_default=True, help="Fixes the orders and the schedule of faults.")
@click.option("--minutes", type=click.FloatRange(0.5, 120), default=2.0, show_default=True, help="The whole run.")
@click.option("--orders-per-second", type=click.FloatRange(1, 1000), default=48.0, show_default=True)
@click.option("--tenants-per-gateway", type=click.IntRange(2, 50), default=8, show_default=True)
@click.option("--dir", "directory", type=click.Path(file_okay=False, path_type=Path), help="For history and logs.")
def main(seed: int, minutes: float, orders_per_second: float, tenants_per_gateway: int, directory: Path | None) -> None:
    """Run Tillwatch under load and faults, then judge the history. Exits with 1 on any violation."""
    directory = directory or Path(tempfile.mkdtemp(prefix="tillwatch-chaos-"))
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise click.BadParameter(f"{directory} is not empty", param_hint="--dir")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES) if hard > 0 else _OPEN_FILES), hard))
    gc.set_threshold(50_000, 20, 1000)  # The books only grow, and a full collection would stall every gateway.
    click.echo(f"Seed {seed}. The history and the logs are in {directory}")
    history = uvloop.run(campaign.run(Plan(seed, minutes, orders_per_second, tenants_per_gateway), directory))
    raise SystemExit(report.judge(history))


main()
