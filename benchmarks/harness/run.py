"""One run of one subject: its own database, its processes, and its clock."""

import asyncio
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import psycopg
import redis
from sqlalchemy import make_url

from benchmarks.harness.usage import watch_usage
from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.redis import PrivateRedis

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 240
"""Bounds every wait. It is under the 300 s for which a signature made before the run is accepted."""

_POSTGRES_SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    "max_connections": "200",
}


class BenchmarkError(Exception):
    """The run cannot be trusted, so it gives no figure."""


@dataclass(frozen=True)
class Servers:
    postgres_url: str
    redis_url: str


@dataclass
class Clock:
    started: float
    seconds: float = 0.0


@dataclass
class Run:
    size: int
    database_url: str
    redis_url: str
    database: psycopg.AsyncConnection[Any]
    directory: Path
    cleanup: AsyncExitStack
    watched: dict[str, psutil.Process]
    verbose: bool
    notes: list[str] = field(default_factory=list)
    _children: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def start(self, name: str, command: Sequence[object], env: Mapping[str, str] = {}) -> None:
        """Start a process that ends with the run. It inherits no proxy or credentials from the caller's shell."""
        with (self.directory / f"{name}.log").open("ab") as log:
            child = subprocess.Popen(
                [str(word) for word in command],
                env={"PATH": os.environ["PATH"], **env},
                cwd=ROOT,
                stdout=log,
                stderr=log,
            )
        self._children[name] = child
        self.watched[name] = psutil.Process(child.pid)
        self.cleanup.callback(self.stop, name)

    def stop(self, name: str) -> None:
        if child := self._children.pop(name, None):
            del self.watched[name]
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(30)
            child.kill()
            child.wait()

    def complete(self, name: str, command: Sequence[object], env: Mapping[str, str]) -> None:
        """Run a set-up command to its end."""
        self.start(name, command, env)
        if self._children[name].wait(PATIENCE_SECONDS):
            raise BenchmarkError(f"{name} failed.")
        self.stop(name)

    async def serve(self, name: str, command: Sequence[object], port: int, env: Mapping[str, str] = {}) -> None:
        """Start a server and wait until it listens."""

        async def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.start(name, command, env)
        await self.until(f"{name} to listen", listens)

    async def until(self, what: str, condition: Callable[[], Awaitable[object]]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not await condition():
            if ended := [name for name, child in self._children.items() if child.poll() is not None]:
                raise BenchmarkError(f"{ended[0]} ended while waiting for {what}.")
            if time.monotonic() > deadline:
                raise BenchmarkError(f"Waited {PATIENCE_SECONDS} s for {what}.")
            await asyncio.sleep(0.02)

    async def scalar(self, query: str, *parameters: object) -> Any:
        cursor = await self.database.execute(query, parameters)
        return (await cursor.fetchall())[0][0]

    async def expect_count(self, expected: int, query: str, *parameters: object) -> None:
        if (found := await self.scalar(query, *parameters)) != expected:
            raise BenchmarkError(f"Expected {expected}, found {found}: {query}")

    @asynccontextmanager
    async def timed(self, phase: str) -> AsyncIterator[Clock]:
        # Every subject starts with current statistics and with none of its set-up still to be flushed.
        await self.database.execute("ANALYZE")
        await self.database.execute("CHECKPOINT")
        async with AsyncExitStack() as stack:
            if self.verbose:
                await stack.enter_async_context(watch_usage(phase, self.watched, self.notes))
            clock = Clock(time.monotonic())
            yield clock
            clock.seconds = time.monotonic() - clock.started

    @property
    def libpq_environment(self) -> dict[str, str]:
        """The run's database, in the variables that every PostgreSQL driver reads."""
        info = self.database.info
        return {
            "PGHOST": info.host,
            "PGPORT": str(info.port),
            "PGUSER": info.user,
            "PGPASSWORD": info.password,
            "PGDATABASE": info.dbname,
        }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def private_servers() -> Iterator[Servers]:
    # Not the system's temporary directory: that is often in memory, where fsync costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix="tillwatch-bench-", dir="/var/tmp") as postgres_directory,
        tempfile.TemporaryDirectory() as redis_directory,
        PrivatePostgres(Path(postgres_directory), settings=_POSTGRES_SETTINGS) as postgres,
        PrivateRedis(Path(redis_directory)) as queue,
    ):
        yield Servers(postgres.url, queue.url)


@asynccontextmanager
async def fresh_run(servers: Servers, size: int, *, verbose: bool) -> AsyncIterator[Run]:
    async with AsyncExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        admin = cleanup.enter_context(psycopg.connect(servers.postgres_url, autocommit=True))
        admin.execute("CREATE DATABASE benchmark")
        cleanup.callback(admin.execute, "DROP DATABASE benchmark WITH (FORCE)")
        url = make_url(servers.postgres_url).set(database="benchmark").render_as_string(hide_password=False)
        database = await cleanup.enter_async_context(await psycopg.AsyncConnection.connect(url, autocommit=True))
        queue: Any = cleanup.enter_context(redis.Redis.from_url(servers.redis_url))
        queue.flushall()
        watched = {
            "load": psutil.Process(),
            "postgres": psutil.Process(psutil.Process(admin.info.backend_pid).ppid()),
            "redis": psutil.Process(queue.info("server")["process_id"]),
        }
        try:
            yield Run(size, url, servers.redis_url, database, directory, cleanup, watched, verbose)
        except (BenchmarkError, OSError) as error:
            raise BenchmarkError(f"{str(error) or type(error).__name__}{_log_tails(directory)}") from error


def _log_tails(directory: Path) -> str:
    tails = {log.stem: log.read_text(errors="replace")[-3000:] for log in sorted(directory.glob("*.log"))}
    return "".join(f"\n--- {name}\n{tail}" for name, tail in tails.items() if tail)
