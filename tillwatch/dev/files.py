"""Files and locks that only their owner can use."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tillwatch.dev.errors import DevError


def open_private(path: Path | str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def write_private(path: Path, text: str) -> None:
    """Replace the file whole: a crash must not leave half a key."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with open(draft, "x", encoding="utf-8", opener=open_private) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def claimed(directory: Path, claimant: str) -> Iterator[None]:
    """Make the directory and keep it to ourselves. The kernel drops the claim if this process dies."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(directory / "owner.lock", opener=open_private) as lock:
        if not try_lock(lock.fileno()):
            raise DevError(f"{directory} is in use by another {claimant}: stop that one, or choose another directory")
        yield
