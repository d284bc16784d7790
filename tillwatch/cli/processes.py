"""migrate, serve and worker."""

import signal
import socket
import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tillwatch.settings import Settings

_SHUTDOWN_SECONDS = 20


def checked_settings(*, migrate: bool = False) -> "Settings":
    """The settings, once they and the schema are fit to run on."""
    import uvloop

    from runtime import logs
    from tillwatch import settings, wiring

    logs.hush()
    try:
        loaded = settings.load()
        uvloop.run(wiring.check_schema(loaded, migrate=migrate))
    except settings.CannotStart as error:
        raise click.ClickException(str(error)) from None
    return loaded


@click.command()
def migrate() -> None:
    """Bring the database's schema up to this release."""
    checked_settings(migrate=True)
    click.echo("The schema is up to date.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True, help="Server processes.")
def serve(host: str, port: int, workers: int) -> None:
    """Take webhooks and answer the API."""
    # uvicorn raises the signal again once it has shut down, and a clean stop should not look like a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    import uvicorn

    from runtime import logs
    from runtime.protocol import BoundedProtocol

    settings = checked_settings()
    _require_free(host, port)
    logs.configure(settings.log_level)
    uvicorn.run(
        "tillwatch.server:create",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        loop="uvloop",
        http=BoundedProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than most load balancers' idle time, so that they close first.
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


def _require_free(host: str, port: int) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        fault = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --host or --port."
        raise click.ClickException(fault) from None


@click.command()
def worker() -> None:
    """Read payments and send intents. On SIGTERM it finishes the calls that are under way."""
    import asyncio

    import uvloop

    from handlers.worker import run
    from operations import monitoring
    from tillwatch import wiring

    async def work(settings: "Settings") -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with wiring.open_context(settings) as context, monitoring.reporting(context, "worker"):
            wiring.prepare_process(settings, objects_in_flight=100_000)
            await run(context, stop)

    uvloop.run(work(checked_settings()))


COMMANDS = (migrate, serve, worker)
