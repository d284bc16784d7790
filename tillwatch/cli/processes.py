"""migrate, serve and worker."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tillwatch.settings import Settings

_SHUTDOWN_SECONDS = 20


def checked_settings(*, migrate: bool = False) -> "Settings":
    """The settings, once they and the schema are fit to run on."""
    import logging

    import structlog
    import uvloop

    from tillwatch import settings, wiring

    # A command that fails says why in one line of its own.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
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
    import uvicorn

    from runtime import logs

    checked_settings()
    logs.configure()
    uvicorn.run(
        "tillwatch.server:create",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        loop="uvloop",
        http="httptools",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than most load balancers' idle time, so that they close first.
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


@click.command()
def worker() -> None:
    """Read payments and send intents. On SIGTERM it finishes the calls that are under way."""
    import asyncio
    import signal

    import uvloop

    from handlers.worker import run
    from tillwatch import wiring

    async def work(settings: "Settings") -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with wiring.open_context(settings) as context:
            wiring.prepare_process()
            await run(context, stop)

    uvloop.run(work(checked_settings()))


COMMANDS = (migrate, serve, worker)
