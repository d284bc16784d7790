"""What the private PostgreSQL and Redis have in common."""

import hashlib
import os
import shutil
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import ClassVar, Self

from tillwatch.dev.errors import DevError
from tillwatch.dev.files import claimed
from tillwatch.dev.process import Child


class PrivateServer(ABC):
    """A server with its data in `directory`. It listens only on a socket in a directory that others cannot enter."""

    name: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]
    crash_signal: ClassVar[signal.Signals]

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.child = Child(self.name, self.directory, self.stop_signal)
        self._data = self.directory / "data"
        self._running = ExitStack()
        # A socket's path holds about 100 bytes, which neither `directory` nor $TMPDIR is sure to leave room for.
        digest = hashlib.sha256(os.fsencode(self.directory)).hexdigest()[:16]
        self._sockets = Path(f"/tmp/tillwatch-{os.geteuid()}-{self.name}-{digest}")

    @property
    @abstractmethod
    def url(self) -> str:
        """The same on every start with this directory."""

    def start(self) -> None:
        """Return once the server answers."""
        with ExitStack() as running:
            running.enter_context(claimed(self.directory, f"{self.name} server"))
            self.child.stop()
            running.enter_context(self._socket_directory())
            running.callback(self.child.stop)
            self._launch()
            self.child.wait_ready(self._answers)
            self._running = running.pop_all()

    def stop(self) -> None:
        self._running.close()

    def kill(self) -> None:
        """End the server as a crash would: it saves nothing, and the next start recovers."""
        self.child.stop(self.crash_signal)
        self.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def _answers(self) -> bool: ...

    def _server_uid(self) -> int:
        return os.geteuid()

    @contextmanager
    def _socket_directory(self) -> Iterator[None]:
        if os.path.lexists(self._sockets):
            if self._sockets.lstat().st_uid not in (os.geteuid(), self._server_uid()):
                raise DevError(f"{self._sockets} belongs to another user: remove it, or choose another directory")
            shutil.rmtree(self._sockets)
        self._sockets.mkdir(mode=0o700)
        try:
            os.chown(self._sockets, self._server_uid(), -1)
            yield
        finally:
            shutil.rmtree(self._sockets, ignore_errors=True)
