"""A PostgreSQL of one's own."""

import os
import pwd
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg

from tillwatch.dev.binaries import find_postgres
from tillwatch.dev.errors import DevError
from tillwatch.dev.process import Child
from tillwatch.dev.server import PrivateServer

SUPERUSER = "tillwatch"
PORT = "5432"  # It only names the socket. The URL gives it so that a user's PGPORT does not.


class PrivatePostgres(PrivateServer):
    """`settings` are those of postgresql.conf. The URL is a superuser's, who may create more databases."""

    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.
    crash_signal = signal.SIGQUIT  # No checkpoint, and unlike SIGKILL it takes the busy backends along.

    def __init__(self, directory: Path, settings: Mapping[str, str] = {}) -> None:
        super().__init__(directory)
        self._settings = dict(settings)
        self._account = _unprivileged_account() if os.geteuid() == 0 else None

    @property
    def url(self) -> str:
        return f"postgresql://{SUPERUSER}@/postgres?host={self._sockets}&port={PORT}"

    def _server_uid(self) -> int:
        return self._account.pw_uid if self._account else os.geteuid()

    def _launch(self) -> None:
        if not self._data.exists():
            self._create_cluster()
        programs = find_postgres(int((self._data / "PG_VERSION").read_text()))
        # No earlier server is left, but PostgreSQL would take any process with its old pid for one.
        (self._data / "postmaster.pid").unlink(missing_ok=True)
        settings = {"listen_addresses": "", "port": PORT, "unix_socket_directories": self._sockets, **self._settings}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        with self._access_to(self._data) as (data, options):
            self.child.start([programs / "postgres", "-D", data, *flags], **options)

    def _create_cluster(self) -> None:
        """Build it under another name, so that a crash half way is not taken for data."""
        programs = find_postgres()
        initdb = Child("initdb", self.directory)
        initdb.stop()
        draft = self.directory / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        os.chown(draft, self._server_uid(), -1)
        flags = ["--username", SUPERUSER, "--auth=trust", "--encoding=UTF8", "--locale=C"]
        with self._access_to(draft) as (data, options):
            initdb.run([programs / "initdb", "-D", data, *flags], **options)
        draft.rename(self._data)

    @contextmanager
    def _access_to(self, data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        """The path by which a server program reaches `data`, and the options to start it with."""
        if self._account is None:
            yield str(data), {"cwd": "/"}
            return
        # The account may be unable to walk down to the data (under /root, say). An open descriptor leads
        # straight there, so no directory above it has to be opened up.
        descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
        shortcut = f"/proc/self/fd/{descriptor}"
        identity = {"user": self._account.pw_uid, "group": self._account.pw_gid, "extra_groups": []}
        options = {"cwd": "/", "env": {"PATH": os.defpath}, "pass_fds": [descriptor], **identity}
        try:
            yield shortcut if os.path.isdir(shortcut) else str(data), options
        except PermissionError as error:
            raise DevError(
                f"PostgreSQL refuses root, and the user {self._account.pw_name} may not run {error.filename}:"
                " install PostgreSQL for all users, or run as an ordinary user"
            ) from error
        finally:
            os.close(descriptor)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


def _unprivileged_account() -> pwd.struct_passwd:
    """PostgreSQL refuses to run as root."""
    with suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")
