"""dj-stripe, which mirrors Stripe's objects into Django models, under gunicorn."""

import sys
from pathlib import Path

from benchmarks.harness.run import Run, free_port
from benchmarks.harness.stub import WEBHOOK_SECRET, Stub
from benchmarks.peers.install import installed

PINS = ["dj-stripe==2.11.0", "django==5.2.20", "stripe==15.6.2", "gunicorn==27.0.1", "psycopg[binary]==3.3.11"]
_ENDPOINT = "00000000-0000-4000-8000-000000000001"
WEBHOOK_PATH = f"/webhook/{_ENDPOINT}/"
COUNT_SUCCEEDED = "SELECT count(*) FROM djstripe_paymentintent WHERE stripe_data ->> 'status' = 'succeeded'"

_SITE = "benchmarks.peers.dj_stripe_site"


def _install_commands(into: Path) -> list[list[str | Path]]:
    return [[sys.executable, "-m", "venv", into], [into / "bin/pip", "install", "--disable-pip-version-check", *PINS]]


async def start(run: Run, stub: Stub, *, workers: int) -> int:
    programs = installed("dj-stripe", PINS, _install_commands) / "bin"
    port = free_port()
    environment = {
        **run.libpq_environment,
        "STUB_URL": stub.url,
        "API_KEY": stub.api_key,
        "WEBHOOK_SECRET": WEBHOOK_SECRET,
        "ENDPOINT": _ENDPOINT,
        "HOME": str(run.directory),
    }
    run.complete("dj-stripe set-up", [programs / "python", "-m", _SITE], environment)
    options = ["--preload", "--workers", workers, "--bind", f"127.0.0.1:{port}"]
    await run.serve("dj-stripe", [programs / "python", "-m", "gunicorn", *options, _SITE], port, environment)
    return port
