"""Supabase's stripe-sync-engine, which mirrors Stripe's objects into PostgreSQL. It needs Node.js and npm."""

import shutil
from contextlib import suppress
from pathlib import Path

from psycopg.errors import DuplicateObject

from benchmarks.harness.run import Run, free_port
from benchmarks.harness.stub import WEBHOOK_SECRET, Stub
from benchmarks.peers.install import installed

PINS = ["@supabase/stripe-sync-engine@0.48.5", "stripe@23.4.0", "pg@8.23.1"]
WEBHOOK_PATH = "/webhooks"
COUNT_SUCCEEDED = "SELECT count(*) FROM stripe.payment_intents WHERE status = 'succeeded'"

_NPM_INSTALL = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]


async def start(run: Run, stub: Stub, *, processes: int, pool: int) -> int:
    directory = installed("sync-engine", PINS, lambda into: [[*_NPM_INSTALL, "--prefix", into, *PINS]])
    # Node looks for packages beside the script.
    script = shutil.copy(Path(__file__).with_name("sync_engine_server.mjs"), directory)
    # Its migrations give their objects to this role.
    with suppress(DuplicateObject):
        await run.database.execute("CREATE ROLE postgres")
    port = free_port()
    settings = {"PORT": port, "PROCESSES": processes, "POOL": pool, "STUB_PORT": stub.port}
    environment = {
        **run.libpq_environment,
        **{name: str(value) for name, value in settings.items()},
        "API_KEY": stub.api_key,
        "WEBHOOK_SECRET": WEBHOOK_SECRET,
        "NODE_ENV": "production",
    }
    await run.serve("sync-engine", ["node", script], port, environment)
    return port
