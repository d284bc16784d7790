"""The web application: webhooks first, on plain Starlette, and the API behind them."""

import contextlib
import signal
from collections.abc import AsyncIterator
from functools import partial
from types import FrameType

import structlog
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ingest.endpoint import WEBHOOK_PATH, WebhookEndpoint
from operations import monitoring
from operations.context import Context
from runtime import logs
from runtime.observing import Observer
from tillwatch import settings, wiring
from tillwatch.api.application import create_api
from tillwatch.api.shortcut import order_status
from tillwatch.console.application import create_console
from tillwatch.settings import Settings

log = structlog.get_logger()


class Application(Starlette):
    context: Context
    webhooks: WebhookEndpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # Routed as sent, still percent-encoded. Otherwise orders/A%2Fcancel would cancel the order A.
            scope["path"] = scope["raw_path"].decode("latin-1")
            # The two busiest requests go round the middleware, which would add a sixth to a webhook's cost.
            if scope["method"] == "POST" and (place := WEBHOOK_PATH.fullmatch(scope["path"])):
                scope["path_params"] = place.groupdict("")
                return await self.webhooks(scope, receive, send)
            if answer := await order_status(self.context, scope):
                return await answer(scope, receive, send)
        return await super().__call__(scope, receive, send)


@contextlib.asynccontextmanager
async def _lifespan(loaded: Settings, application: Application) -> AsyncIterator[None]:
    async with wiring.open_context(loaded) as context, monitoring.reporting(context, "server"):
        application.context, application.webhooks = context, WebhookEndpoint(context)
        application.router.routes += [
            Route("/console", RedirectResponse("/console/")),
            Mount("/console", create_console(context)),
            Mount("", create_api(context)),
        ]
        _release_waiters_on_stop(context)
        wiring.prepare_process(loaded, objects_in_flight=20_000)
        log.info("server started")
        yield
    log.info("server stopped")


def _release_waiters_on_stop(context: Context) -> None:
    """uvicorn waits for open requests before it tells the application, and some of ours wait for a minute."""
    for number in (signal.SIGTERM, signal.SIGINT):
        uvicorns = signal.getsignal(number)

        def handle(received: int, frame: FrameType | None, then: object = uvicorns) -> None:
            context.viewer.release_waiters()
            if callable(then):
                then(received, frame)

        signal.signal(number, handle)


def create() -> ASGIApp:
    loaded = settings.load()
    logs.configure(loaded.log_level)
    return Observer(Application(lifespan=partial(_lifespan, loaded)), log_all=loaded.log_level == "debug")
