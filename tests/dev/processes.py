"""Looks at, and ends, the processes that a test started."""

import os
import signal
import subprocess
from contextlib import suppress

from tillwatch.dev.process import wait_until


def _parents():
    """The parent of each live process."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = (line.split() for line in table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def family(pid):
    """The process and all its descendants, parents first."""
    parents, members = _parents(), [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def all_end(pids):
    return wait_until(lambda: not _parents().keys() & set(pids), 60)


def kill_all(pids):
    # Frozen first, so that none of them reacts to another's death.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def kill_parent(pid, directory):
    os.kill(pid, signal.SIGKILL)


def kill_everything(pid, directory):
    kill_all(family(pid))


def kill_all_but_the_children(pid, directory):
    """Leave true orphans, by also killing the lifelines that would have stopped them."""
    children = {int(path.read_text()) for path in directory.rglob("*.pid") if path.name != "postmaster.pid"}
    spared = {member for child in children for member in family(child)}
    kill_all([member for member in family(pid) if member not in spared])


CRASHES = [kill_parent, kill_everything, kill_all_but_the_children]
