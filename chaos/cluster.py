"""The installation under test: two servers and two workers, on a private PostgreSQL and Redis."""

import asyncio
import base64
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from chaos.run import GATEWAY_TIMEOUT_SECONDS, LEASE_SECONDS, RETRY_BASE_SECONDS, Run
from tillwatch.dev.errors import DevError
from tillwatch.dev.postgres import PORT, SUPERUSER, PrivatePostgres
from tillwatch.dev.process import Child
from tillwatch.dev.redis import PrivateRedis

_ROOT = Path(__file__).parents[1]
_PROGRAM = (sys.executable, "-m", "tillwatch")
_START_TRIES = 30


class Member:
    """One of Tillwatch's processes, through all of its restarts."""

    def __init__(self, cluster: "Cluster", role: str, number: int, *arguments: str) -> None:
        self.role = role
        self.child = Child(f"{role}-{number}", cluster.directory, signal.SIGKILL)
        self.in_trouble = False
        self._cluster = cluster
        self._arguments = arguments
        self._starts = 0

    def start(self) -> None:
        """A process refuses to start while PostgreSQL is away, so it is tried again, as a supervisor would."""
        self._starts += 1
        ready = f"{self.role} started".encode()
        for tries_left in reversed(range(_START_TRIES)):
            self.child.start([*_PROGRAM, *self._arguments], env=self._cluster.environment(self._starts), cwd=_ROOT)
            try:
                self.child.wait_ready(lambda: self.child.log.read_bytes().count(ready) >= self._starts)
                return
            except DevError as error:
                if not (tries_left and "Cannot use" in str(error)):
                    raise

    def revive(self, run: Run) -> None:
        """Nothing but the campaign may end a process."""
        try:
            self.child.check_running()
        except DevError as error:
            run.record("error", what=str(error))
            self.start()


class Cluster:
    proxy: asyncio.subprocess.Process

    def __init__(self, directory: Path, sockets: Path) -> None:
        self.directory = directory
        self.postgres = PrivatePostgres(directory / "postgres", {"max_wal_size": "128MB"})  # For a quick recovery.
        self.redis = PrivateRedis(directory / "redis")
        self.admin_token = secrets.token_urlsafe(32)
        ports = _free_ports(2)
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.members = [Member(self, "server", n, "serve", "--port", str(port)) for n, port in enumerate(ports)]
        self.members += [Member(self, "worker", n, "worker") for n in range(2)]
        self._sockets = sockets
        self._master_keys = [base64.b64encode(os.urandom(32)).decode() for _ in range(2)]

    def environment(self, starts: int = 0) -> dict[str, str]:
        settings = {
            "DATABASE_URL": f"postgresql://{SUPERUSER}@/postgres?host={self._sockets}&port={PORT}",
            "REDIS_URL": self.redis.url,
            # Each restart changes the key that seals, as in the middle of a rotation.
            "MASTER_KEYS": ",".join(self._master_keys[:: 1 if starts % 2 else -1]),
            "ADMIN_TOKEN": self.admin_token,
            "PUBLIC_URL": self.urls[0],
            "LEASE_SECONDS": LEASE_SECONDS,
            "GATEWAY_TIMEOUT_SECONDS": GATEWAY_TIMEOUT_SECONDS,
            "RETRY_BASE_SECONDS": RETRY_BASE_SECONDS,
        }
        others = {name: value for name, value in os.environ.items() if not name.startswith("TILLWATCH_")}
        return others | {f"TILLWATCH_{name}": str(value) for name, value in settings.items()}

    async def start(self, stack: AsyncExitStack) -> None:
        stack.enter_context(self.postgres)
        stack.enter_context(self.redis)
        places = (self._sockets, conninfo_to_dict(self.postgres.url)["host"])
        pipe, paths = asyncio.subprocess.PIPE, [f"{place}/.s.PGSQL.{PORT}" for place in places]
        self.proxy = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "chaos.proxy", *paths, stdin=pipe, stdout=pipe, cwd=_ROOT
        )
        stack.push_async_callback(self._stop_proxy)
        await self._hear_proxy()
        Child("migrate", self.directory).run([*_PROGRAM, "migrate"], env=self.environment(), cwd=_ROOT)
        for member in self.members:
            stack.callback(member.child.stop)
        await asyncio.gather(*(asyncio.to_thread(member.start) for member in self.members))

    async def cut(self, how: str) -> str:
        """Returns the name of a cut, once one has been made."""
        self.tell_proxy(how)
        return await self._hear_proxy()

    def tell_proxy(self, line: str) -> None:
        assert self.proxy.stdin
        self.proxy.stdin.write(f"{line}\n".encode())

    async def _hear_proxy(self) -> str:
        assert self.proxy.stdout
        if not (line := await self.proxy.stdout.readline()):
            raise DevError("the proxy in front of PostgreSQL has ended")
        return line.decode().strip()

    async def _stop_proxy(self) -> None:
        if self.proxy.returncode is None:
            self.proxy.kill()
        await self.proxy.wait()


@asynccontextmanager
async def running(directory: Path) -> AsyncIterator[Cluster]:
    async with AsyncExitStack() as stack:
        # A socket's path must be short.
        cluster = Cluster(directory, Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))))
        await cluster.start(stack)
        yield cluster


def _free_ports(count: int) -> list[int]:
    """Below the ports that outgoing connections are given, or one of those could take it during a restart."""
    ports: set[int] = set()
    while len(ports) < count:
        port = 10_000 + secrets.randbelow(20_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.add(port)
    return sorted(ports)
