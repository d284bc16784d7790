"""Installs a peer apart from the project's environment, once for each set of pinned versions."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness.run import BenchmarkError

_PEERS = Path(__file__).parents[1] / ".peers"


def installed(name: str, pins: Sequence[str], commands: Callable[[Path], Sequence[Sequence[str | Path]]]) -> Path:
    directory = _PEERS / name
    marker, wanted = directory / "pins.txt", "\n".join(pins)
    if marker.exists() and marker.read_text() == wanted:
        return directory
    print(f"  installing {' '.join(pins)}", flush=True)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    try:
        for command in commands(directory):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchmarkError(f"Could not install {name}: {error}") from error
    marker.write_text(wanted)
    return directory
