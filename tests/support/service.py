"""Tillwatch as real processes, on a database of its own."""

import base64
import itertools
import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
import requests
from psycopg.rows import dict_row

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
QUICK = {"LEASE_SECONDS": 3, "GATEWAY_TIMEOUT_SECONDS": 2, "RETRY_BASE_SECONDS": 0.2}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.ConnectionError:
        return False


class Process(subprocess.Popen):
    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("ab") as output:
            super().__init__([sys.executable, *arguments], env=env, cwd=ROOT, stdout=output, stderr=output)

    def until(self, condition):
        until(lambda: self.poll() is not None or condition(), 60)
        assert self.poll() is None, self.log.read_text()

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def crash(self):
        self.kill()
        self.wait()


class Service:
    """`launcher` is the module that is run as the program. A test's own can patch the product, then call main."""

    def __init__(self, postgres_url, redis_url, directory, launcher="tillwatch", **settings):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        self.database_url = postgres_url.replace("/postgres?", f"/{name}?")
        self.admin_token = secrets.token_urlsafe(32)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.launcher = launcher
        self.settings = QUICK | {
            "DATABASE_URL": self.database_url,
            "REDIS_URL": redis_url,
            "MASTER_KEYS": base64.b64encode(os.urandom(32)).decode(),
            "ADMIN_TOKEN": self.admin_token,
            "PUBLIC_URL": self.url,
            **settings,
        }
        self.directory = directory
        self.processes = []
        self._numbers = itertools.count()

    def env(self, **settings):
        ours = {f"TILLWATCH_{name}": str(value) for name, value in (self.settings | settings).items()}
        return {name: value for name, value in os.environ.items() if not name.startswith("TILLWATCH_")} | ours

    def cli(self, *arguments, stdin=None, **settings):
        command = [sys.executable, "-m", self.launcher, *map(str, arguments)]
        return subprocess.run(
            command, env=self.env(**settings), cwd=ROOT, input=stdin, capture_output=True, text=True, timeout=120
        )

    def migrate(self):
        done = self.cli("migrate")
        assert done.returncode == 0, done.stderr

    def spawn(self, *arguments, launcher=None, **settings):
        log = self.directory / f"{arguments[0]}-{next(self._numbers)}.log"
        self.processes.append(Process(["-m", launcher or self.launcher, *arguments], self.env(**settings), log))
        return self.processes[-1]

    def serve(self, port=None, **options):
        port = port or self.port
        server = self.spawn("serve", "--port", str(port), **options)
        server.url = f"http://127.0.0.1:{port}"
        server.until(lambda: answers(f"{server.url}/readyz"))
        return server

    def work(self, **options):
        worker = self.spawn("worker", **options)
        worker.until(lambda: "worker started" in worker.log.read_text())
        return worker

    def sql(self, statement, *parameters):
        with psycopg.connect(self.database_url, autocommit=True, row_factory=dict_row) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def logs(self):
        return "".join(process.log.read_text() for process in self.processes)

    def close(self):
        for process in self.processes:
            process.crash()
