"""Times one `tillwatch` command from launch to exit, and watches its memory."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

from benchmarks.harness.run import PATIENCE_SECONDS, ROOT, BenchmarkError, Run

PEAK = "peak MB"
_SAMPLE_SECONDS = 0.05


async def timed_command(run: Run, environment: Mapping[str, str], *arguments: object) -> tuple[float, float]:
    """Its seconds, and the most resident memory seen, in MB."""
    name, peak = str(arguments[1]), 0
    async with run.timed(name) as clock:
        with (run.directory / f"{name}.log").open("ab") as log:
            command = [sys.executable, "-m", "tillwatch", *map(str, arguments)]
            child = psutil.Popen(command, env=dict(environment), cwd=ROOT, stdout=log, stderr=log)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while child.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        peak = max(peak, child.memory_info().rss)
                    await asyncio.sleep(_SAMPLE_SECONDS)
        finally:
            if child.poll() is None:
                child.kill()
    if child.returncode:
        raise BenchmarkError(f"{name} failed.")
    return clock.seconds, peak / 1e6
