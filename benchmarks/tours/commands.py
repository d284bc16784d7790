"""Every command, from its launch to its exit or, if it keeps running, until it is ready."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from subprocess import PIPE, STDOUT

import click

from benchmarks.harness.run import PATIENCE_SECONDS, ROOT, BenchmarkError, free_port
from benchmarks.tours.tour import Tour, require_none_missed
from tillwatch.cli import main

_STRIPE = "--gateway stripe --mode test --base-url $stub --secrets $secrets"
_INTENT = "--order $order --key capture"

# $made is the id in the last output that had one.
_STEPS = (
    *("--help", "--version", "migrate", "doctor --offline", "audit", "changes", "master-key new"),
    *("tenants list", "tenants show t0", "tenants closing t0", "keys list", "platform-keys list", "platforms list"),
    *("accounts list", "accounts show stripe", "subscriptions list", "subscriptions deliveries shop"),
    *("orders list", "orders list --limit 1000", "orders show $refunded", "events list", "events list --limit 1000"),
    *("intents list", f"intents show {_INTENT}", "intents shadow", "movements export --from $from --to $to"),
    "orders register $new --amount 1000 --currency USD",
    "orders sync $new",
    "orders attach $new --account stripe --payment pi_$new",
    "orders cancel $new",
    "orders import $orders_file",
    *(f"intents {action} {_INTENT} --reason timing" for action in ("pause", "resume", "force")),
    "intents cancel --all --kind void --reason timing",
    "intents resolve --order $refunded --key $new --outcome failed --reason timing",
    "orders dismiss $refunded --flag intent_failed --reason timing",
    "events replay $event --account stripe",
    "accounts resync stripe --since $lately",
    *("subscriptions set $new $stub", "subscriptions delete $new", "subscriptions redeliver shop $delivery"),
    *("keys create --name timing --role read --json", "keys revoke $made"),
    *("platform-keys create --name timing --role read --json", "platform-keys revoke $made"),
    *("tenants create $new", f"accounts set main --tenant $new {_STRIPE}", f"platforms set $new {_STRIPE}"),
    *("tenants close t0 --yes --reason timing", "tenants reopen t0 --reason timing"),
    "check-gateway sandbox --payment $sandbox_payment",
    *("restore begin --taken-at $lately", "restore resume --force"),
    *("master-key status", "master-key reseal"),
)
_READY = {
    "serve --port $port": b"server started",
    "worker": b"worker started",
    "dev --port $port --dir $directory": b"is ready",
}
_EXITS = {"doctor": (0, 1), "tenants": (0, 75)}  # No worker is running, and so a closing is blocked.


async def _launch(tour: Tour, step: str) -> asyncio.subprocess.Process:
    environment = tour.service.environment | {"TILLWATCH_TENANT": "t0", "PATH": os.environ["PATH"]}
    command = ("-m", "tillwatch", *tour.filled(step).split())
    child = await asyncio.create_subprocess_exec(
        sys.executable, *command, env=environment, cwd=ROOT, stdout=PIPE, stderr=STDOUT, limit=1 << 20
    )
    tour.run.cleanup.push_async_callback(_end, child)
    return child


async def _end(child: asyncio.subprocess.Process) -> None:
    if child.returncode is None:
        child.terminate()
        await child.communicate()


async def _prepare(tour: Tour) -> None:
    secrets, orders = tour.run.directory / "secrets.json", tour.run.directory / "orders.csv"
    secrets.write_text(tour.filled('{"credentials": {"api_key": "sk_test_$new"}}'))
    orders.write_text(tour.filled("id,amount,currency\n" + "".join(f"$new-{n},10.00,USD\n" for n in range(1000))))
    tour.names |= {"secrets": str(secrets), "orders_file": str(orders), "port": str(free_port())}
    merchant, refund = tour.sandbox.merchant("stripe"), {"kind": "refund", "amount": 1, "sent_by": "application"}
    tour.names["sandbox_payment"] = merchant.pay(1000)
    for path, body in (("accounts/sandbox", merchant.account()), ("orders/$refunded/intents/$new", refund)):
        await tour.service.client.send(tour.service.admin_request("PUT", tour.filled(f"/v1/tenants/t0/{path}"), body))


async def visit(tour: Tour) -> None:
    await _prepare(tour)
    for step in _STEPS:
        with tour.timing(step):
            child = await _launch(tour, step)
            output, _ = await asyncio.wait_for(child.communicate(), PATIENCE_SECONDS)
        if child.returncode not in _EXITS.get(step.split()[0], (0,)):
            raise BenchmarkError(f"{step} exited with {child.returncode}: {output[-500:]!r}")
        if step.endswith("--json"):
            tour.names["made"] = json.loads(output)["id"]
    steps = [f"{step} " for step in (*_STEPS, *_READY)]
    require_none_missed(name for name in _names(main) if not any(step.startswith(name) for step in steps))


async def start_up(tour: Tour) -> None:
    for step, ready in _READY.items():
        with tempfile.TemporaryDirectory() as tour.names["directory"]:
            with tour.timing(step):
                child = await _launch(tour, step)
                await asyncio.wait_for(child.stdout.readuntil(ready), PATIENCE_SECONDS)
            await _end(child)


def _names(group: click.Group, before: str = "") -> Iterator[str]:
    for name, command in group.commands.items():
        whole = f"{before}{name} "
        yield from _names(command, whole) if isinstance(command, click.Group) else [whole]
