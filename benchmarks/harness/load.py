"""An HTTP client that costs almost nothing, since it shares the cores with what it measures."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

import httptools

from benchmarks.harness.run import PATIENCE_SECONDS, BenchmarkError, Run
from sandbox import Merchant
from sandbox.webhooks import Event

CONNECTIONS = 64


def request(method: str, path: str, headers: Mapping[str, str] = {}, body: bytes = b"") -> bytes:
    fields = {"Host": "127.0.0.1", **headers}
    if method != "GET":
        fields |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def signed_webhooks(merchant: Merchant, events: Iterable[Event]) -> list[bytes]:
    """As the sandbox's gateway would post them."""
    path, messages = urlsplit(merchant.webhook_url or "").path, []
    for headers, body in map(merchant.request_for, events):
        signed = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        messages.append(request("POST", path, signed, body))
    return messages


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[tuple[int, bytes]] | None = None
        self._body = b""
        self.reusable = True

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.reusable = False
        if self._answer and not self._answer.done():
            self._answer.set_exception(BenchmarkError("The server closed a connection without answering."))

    def exchange(self, message: bytes) -> asyncio.Future[tuple[int, bytes]]:
        self._answer, self._body = asyncio.get_running_loop().create_future(), b""
        self.transport.write(message)
        return self._answer

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk

    def on_message_complete(self) -> None:
        self.reusable = self._parser.should_keep_alive()
        if self._answer and not self._answer.done():
            self._answer.set_result((self._parser.get_status_code(), self._body))


class Client:
    """Keep-alive connections to a loopback port: as many as there are requests in flight."""

    def __init__(self, run: Run, port: int) -> None:
        self._run = run
        self._port = port
        self._idle: list[_Connection] = []
        run.cleanup.callback(self.close)

    async def send(self, message: bytes) -> bytes:
        connection = await self._connection()
        status, body = await connection.exchange(message)
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.transport.close()
        if not 200 <= status < 300:
            raise BenchmarkError(f"{message.splitlines()[0].decode()} was answered {status}: {body[:500]!r}")
        return body

    async def json(self, message: bytes) -> Any:
        async with asyncio.timeout(PATIENCE_SECONDS):
            return json.loads(await self.send(message))

    async def send_all(self, messages: Iterable[bytes], connections: int = CONNECTIONS) -> None:
        """Each connection sends its next request as soon as it has an answer. Any answer but a 2xx ends the run."""
        remaining = iter(messages)

        async def sender() -> None:
            for message in remaining:
                await self.send(message)

        # A connection left from an earlier phase could be timed out by the server just as it is used.
        self.close()
        senders = [asyncio.create_task(sender()) for _ in range(connections)]
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.gather(*senders)
        finally:
            for task in senders:
                task.cancel()

    async def rate(self, phase: str, build: Callable[[range], list[bytes]]) -> float:
        """Answers a second to the run's timed requests, which are built beforehand and follow a warm-up."""
        warm_up, timed = warm_up_and_timed(self._run.size)
        await self.send_all(build(warm_up))
        messages = build(timed)
        async with self._run.timed(phase) as clock:
            await self.send_all(messages)
        return len(messages) / clock.seconds

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()

    async def _connection(self) -> _Connection:
        while self._idle:
            if (connection := self._idle.pop()).reusable:
                return connection
        return (await asyncio.get_running_loop().create_connection(_Connection, "127.0.0.1", self._port))[1]


def warm_up_and_timed(size: int) -> tuple[range, range]:
    """The numbers of the untimed operations, a fifth as many, and of the timed ones that follow them."""
    warm_up = range(max(1, size // 5))
    return warm_up, range(warm_up.stop, warm_up.stop + size)
