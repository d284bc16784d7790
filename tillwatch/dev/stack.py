"""Everything that `tillwatch dev` runs: PostgreSQL, Redis, the server and a worker."""

import os
import shlex
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NoReturn

from tillwatch.dev import keys
from tillwatch.dev.errors import DevError
from tillwatch.dev.files import claimed, write_private
from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.process import Child
from tillwatch.dev.redis import PrivateRedis

HOST = "127.0.0.1"
WATCH_SECONDS = 0.25
ENV_HEADER = "# Written by `tillwatch dev` each time it starts.\n"

_NOTIFY_NETWORKS = "TILLWATCH_NOTIFY_ALLOWED_NETWORKS"
# -P: a `store` or `runtime` in the user's working directory must not stand in for ours.
_TILLWATCH = (sys.executable, "-P", "-m", "tillwatch")


class Stack:
    def __init__(self, directory: Path, port: int, *, notify_loopback: bool = False) -> None:
        self.directory = directory.resolve()
        self.url = f"http://{HOST}:{port}"
        self.token_path = self.directory / "admin-token"
        self.env_path = self.directory / "env"
        self._port = port
        self._notify_loopback = notify_loopback
        self._postgres = PrivatePostgres(self.directory / "postgres")
        self._redis = PrivateRedis(self.directory / "redis")
        self.server = Child("serve", self.directory)
        self.worker = Child("worker", self.directory)
        self._migration = Child("migrate", self.directory)

    @property
    def admin_token(self) -> str:
        return keys.admin_token(self.token_path)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enter once the server is ready; stop everything on the way out."""
        with ExitStack() as started:
            started.enter_context(self._claimed_directory())
            # What a killed run left behind may still hold the port.
            for child in (self._migration, self.server, self.worker):
                child.stop()
            self._check_port()
            settings = self._settings()
            self._write_env(settings)
            started.enter_context(self._postgres)
            started.enter_context(self._redis)
            started.callback(self.worker.stop)
            started.callback(self.server.stop)
            self._start_programs({**os.environ, **settings})
            yield

    def watch(self) -> NoReturn:
        """Wait until one of the parts ends, and raise the reason."""
        while True:
            for child in (self._postgres.child, self._redis.child, self.server, self.worker):
                child.check_running()
            time.sleep(WATCH_SECONDS)

    @contextmanager
    def _claimed_directory(self) -> Iterator[None]:
        is_new = not self.directory.exists()
        with claimed(self.directory, "`tillwatch dev`"):
            if is_new:  # It holds keys, and often lies in someone's repository.
                write_private(self.directory / ".gitignore", "*\n")
            yield

    def _check_port(self) -> None:
        try:
            socket.create_server((HOST, self._port)).close()
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
            raise DevError(f"cannot listen on port {self._port} ({reason}): choose another with --port") from error

    def _settings(self) -> dict[str, str]:
        has_data = self._postgres.directory.exists()
        settings = {
            "TILLWATCH_DATABASE_URL": self._postgres.url,
            "TILLWATCH_REDIS_URL": self._redis.url,
            "TILLWATCH_MASTER_KEYS": keys.master_key(self.directory / "master-key", has_data=has_data),
            "TILLWATCH_ADMIN_TOKEN": self.admin_token,
            "TILLWATCH_PUBLIC_URL": self.url,
            "TILLWATCH_URL": self.url,
        }
        if self._notify_loopback:
            settings[_NOTIFY_NETWORKS] = ",".join(filter(None, (os.environ.get(_NOTIFY_NETWORKS), HOST)))
        return settings

    def _write_env(self, settings: Mapping[str, str]) -> None:
        if self.env_path.exists() and not self.env_path.read_bytes().startswith(ENV_HEADER.encode()):
            raise DevError(f"{self.env_path} was not written by `tillwatch dev`: move it, or use another --dir")
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
        write_private(self.env_path, ENV_HEADER + exports)

    def _start_programs(self, env: Mapping[str, str]) -> None:
        self._migration.run([*_TILLWATCH, "migrate"], env=env)
        self.server.start([*_TILLWATCH, "serve", "--host", HOST, "--port", str(self._port)], env=env)
        self.worker.start([*_TILLWATCH, "worker"], env=env)
        self.server.wait_ready(self._is_ready)

    def _is_ready(self) -> bool:
        self.worker.check_running()
        try:
            with closing(HTTPConnection(HOST, self._port, timeout=5)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == HTTPStatus.OK
        except (OSError, HTTPException):
            return False
