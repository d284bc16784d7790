"""Child processes that neither outlive their parent nor block its next start."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tillwatch.dev.errors import DevError
from tillwatch.dev.files import open_private, try_lock

START_SECONDS = 120  # Long enough for crash recovery on a busy disk.
STOP_SECONDS = 30  # Longer than a gateway call, which a worker finishes before it stops.
POLL_SECONDS = 0.02

# Its input is a pipe that only the parent holds, so `read` returns when the parent dies, however it dies.
_LIFELINE = 'read -r _; kill -s "$1" -- "-$2"'


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


class Child:
    """One program in a process group of its own, with `NAME.log` and `NAME.pid` in `directory`.

    The program inherits a lock on its pid file. So the file is locked exactly as long as the program or one of its
    forks lives, and a pid left by a crash, which may be a stranger's by now, is never signalled.
    """

    def __init__(self, name: str, directory: Path, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._pid_file = directory / f"{name}.pid"
        self._stop_signal = stop_signal
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._lifeline: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._started().pid

    def start(self, command: Sequence[str | Path], *, pass_fds: Sequence[int] = (), **options: Any) -> None:
        """Start the program, in place of any earlier run. `options` are those of `subprocess.Popen`."""
        self.stop()
        with open(self._pid_file, opener=open_private) as lock, open(self.log, "ab", opener=open_private) as log:
            if not try_lock(lock.fileno()):
                raise DevError(f"{self.name} is already running: see {self._pid_file}")
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno(), *pass_fds],
                start_new_session=True,
                **options,
            )
            self._pid_file.write_text(f"{self.pid}\n")
        self._lifeline = subprocess.Popen(
            ["/bin/sh", "-c", _LIFELINE, "lifeline", self._stop_signal.name.removeprefix("SIG"), str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def run(self, command: Sequence[str | Path], **options: Any) -> None:
        """Run the program to its end, which must be a success."""
        try:
            self.start(command, **options)
            if self._started().wait() != 0:
                raise self._failure("failed")
        finally:
            self.stop()

    def check_running(self) -> None:
        if (status := self._started().poll()) is not None:
            raise self._failure(f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")

    def wait_ready(self, is_ready: Callable[[], bool]) -> None:
        def running_and_ready() -> bool:
            self.check_running()
            return is_ready()

        if not wait_until(running_and_ready, START_SECONDS):
            raise self._failure(f"was not ready after {START_SECONDS} s")

    def stop(self, first_signal: signal.Signals | None = None) -> None:
        """End the program, or the orphan of an earlier parent, and wait until it is gone."""
        if self._lifeline:
            with self._lifeline:
                self._lifeline.kill()
            self._lifeline = None
        if not (self._end_with(first_signal or self._stop_signal) or self._end_with(signal.SIGKILL)):
            raise DevError(f"{self.name} does not stop: see {self._pid_file}")
        self._process = None
        self._pid_file.unlink(missing_ok=True)

    def _end_with(self, number: signal.Signals) -> bool:
        if self._is_gone():
            return True
        if group := self._process.pid if self._process else int(self._pid_file.read_text() or 0):
            with suppress(ProcessLookupError):
                os.killpg(group, number)
        return wait_until(self._is_gone, STOP_SECONDS)

    def _is_gone(self) -> bool:
        if self._process and self._process.poll() is None:
            return False
        with suppress(FileNotFoundError), self._pid_file.open() as lock:
            return try_lock(lock.fileno())
        return True

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise DevError(f"{self.name} is not running")
        return self._process

    def _failure(self, what: str) -> DevError:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            lines = log.read().decode(errors="replace").strip().splitlines() or ["it printed nothing"]
        # PostgreSQL follows the cause with hints and a farewell.
        cause = next((line for line in lines if "FATAL: " in line and "the database system is" not in line), lines[-1])
        return DevError(f"{self.name} {what}: {cause.strip()} (see {self.log})")
