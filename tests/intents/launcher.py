"""Tillwatch with weaker gateways and sabotage added from outside. The product has no switch for any of this."""

import os
import secrets
import signal
from datetime import UTC, datetime, timedelta

import time_machine
from msgspec.structs import replace

from gateways.registry import GATEWAYS
from gateways.stripe import Stripe
from handlers import worker
from ledger import intents, sending
from ledger.intents import Wire
from runtime import http
from store import books
from tillwatch.cli import main

BLIND = {"lookup": "none", "tagged": False}
UNCHECKED = "retention is not checked"


class FreshKeyEachTime(Stripe):
    async def send(self, line, intent, wire):
        return await super().send(line, replace(intent, idempotency_key=secrets.token_hex(16)), wire)


class NeverReadsAgain(Stripe):
    async def read(self, line, ask):
        return ask.known or await super().read(line, ask)


def add_gateway(name, client=Stripe, **changes):
    abilities = {kind: replace(each, **changes) for kind, each in Stripe.spec.abilities.items()}
    GATEWAYS[name] = type(name, (client,), {"spec": replace(Stripe.spec, name=name, abilities=abilities)})


def add_gateways():
    add_gateway("no_lookup", **BLIND)
    add_gateway("no_keys", key_length=None, **BLIND)
    add_gateway("without_the_key", FreshKeyEachTime, **BLIND)
    add_gateway("without_the_read", NeverReadsAgain)
    add_gateway("without_the_retention_check", note=UNCHECKED, **BLIND)
    key_is_kept = sending.key_is_kept
    sending.key_is_kept = lambda first_use, look: look.ability.note == UNCHECKED or key_is_kept(first_use, look)


def drop_connections():
    """An intent named "drop:OUTCOME:before" or ":after" loses, once, the commit of an attempt with that outcome."""
    save, dropped = books.save, set()

    async def save_then_drop(connection, **rows):
        saved = await save(connection, **rows)
        for attempt in rows["attempts"]:
            key = attempt["intent_key"]
            if key.startswith(f"drop:{attempt['outcome']}:") and key not in dropped:
                dropped.add(key)
                if key.endswith(":after"):
                    await connection.exec_driver_sql("COMMIT")
                await connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        return saved

    books.save = save_then_drop


def freeze_before_writing(*, then_check):
    check_lease = http.check_lease

    def freeze(send_by):
        os.kill(os.getpid(), signal.SIGSTOP)
        if then_check:
            check_lease(send_by)

    http.check_lease = freeze


def become_another_version():
    """One that would word its requests, and derive its keys, in another way."""
    prepare = Stripe.prepare

    def prepare_otherwise(*arguments):
        wire = prepare(*arguments)
        return Wire(wire.path, wire.body + "&metadata[version]=2")

    Stripe.prepare = prepare_otherwise
    intents._digest = lambda *_: secrets.token_bytes(32)


def skew_clock(days):
    time_machine.travel(datetime.now(UTC) + timedelta(days=days)).start()


SABOTAGE = {
    "none": lambda: None,
    "freeze": lambda: freeze_before_writing(then_check=True),
    "freeze and skip the lease check": lambda: freeze_before_writing(then_check=False),
    "another version": become_another_version,
    "clock ahead": lambda: skew_clock(2),
    "clock behind": lambda: skew_clock(-2),
}

if __name__ == "__main__":
    worker.SWEEP_SECONDS = 0.05  # Only the sweep notices rows that a test has made due.
    add_gateways()
    drop_connections()
    SABOTAGE[os.environ.get("TILLWATCH_SABOTAGE", "none")]()
    main()
