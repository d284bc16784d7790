"""The loopback server: one background thread, and a port for each gateway."""

import asyncio
import importlib
import inspect
import threading
from collections.abc import Coroutine
from functools import partial
from typing import Any, Self, TypeVar, get_args

from aiohttp import web

from sandbox.account import Host, Level
from sandbox.exchange import Handler, serve
from sandbox.merchant import Merchant
from sandbox.webhooks import Courier
from sandbox.wire import Answer, Call, Rejected, Route

_Result = TypeVar("_Result")
_BACKLOG = 1024  # A worker opens a batch's connections all at once.


class Sandbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._hosts: dict[str, Host] = {}
        self._runners: list[web.AppRunner] = []

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        with self._lock:
            if self._thread is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, name="sandbox", daemon=True)
                self._thread.start()
        return self

    def stop(self) -> None:
        """Close the ports, and abandon parked requests and deliveries."""
        with self._lock:
            if self._thread is None:
                return
            self._run(self._close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None

    def merchant(self, gateway: str, level: Level = "full") -> Merchant:
        """Open an account with its own books, credentials, faults and log.

        At "no_lookup" nothing shows the tags of money calls, and payments cannot be listed.
        At "no_keys" idempotency keys are ignored as well.
        """
        if level not in get_args(Level):
            raise ValueError(f"The level {level!r} is not one of {get_args(Level)}.")
        merchant_class: type[Merchant] = importlib.import_module(f"sandbox.{gateway}").MERCHANT
        with self._lock:
            if self._thread is None:
                raise RuntimeError("The sandbox is not running: call start(), or use it in a with statement.")
            if gateway not in self._hosts:
                self._hosts[gateway] = self._run(self._listen(merchant_class))
            return merchant_class(self._hosts[gateway], level)

    def _run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self, gateway: type[Merchant]) -> Host:
        async def respond(route: Route, handler: Handler, request: web.Request) -> web.Response:
            answer = await serve(gateway, host, route, handler, request)
            return web.Response(status=answer.status, body=answer.body, headers=answer.headers)

        app = web.Application()
        for route, handler in _routes(gateway):
            app.router.add_route(route.method, route.path, partial(respond, route, handler))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        self._runners.append(runner)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=_BACKLOG).start()
        host = Host(f"http://127.0.0.1:{runner.addresses[0][1]}", Courier())
        return host

    async def _close(self) -> None:
        while self._runners:
            await self._runners.pop().cleanup()
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        while self._hosts:
            await self._hosts.popitem()[1].courier.close()


def _routes(gateway: type[Merchant]) -> list[tuple[Route, Handler]]:
    marked = [
        (route, handler)
        for _, handler in inspect.getmembers(gateway, inspect.isfunction)
        for route in getattr(handler, "routes", ())
    ]
    return [*marked, (Route("*", "/{rest:.*}", "other"), _unknown_path)]


def _unknown_path(_: Merchant, call: Call) -> Answer:
    raise Rejected(404, f"Unrecognized request URL ({call.method}: {call.path}).")
