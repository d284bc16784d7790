"""CPU seconds and peak memory of each process, with its children, during a timed phase."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import psutil

_SAMPLE_SECONDS = 0.5


@asynccontextmanager
async def watch_usage(phase: str, watched: Mapping[str, psutil.Process], notes: list[str]) -> AsyncIterator[None]:
    """`watched` may grow meanwhile. Memory is the resident size of a family's largest process."""
    peaks: dict[str, int] = defaultdict(int)

    def sample() -> dict[str, float]:
        cpu = {}
        for name, process in watched.items():
            cpu[name], resident = _family_usage(process)
            peaks[name] = max(peaks[name], resident)
        return cpu

    async def keep_sampling() -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            sample()

    before = sample()
    sampler = asyncio.create_task(keep_sampling())
    try:
        yield
    finally:
        sampler.cancel()
    for name, seconds in sample().items():
        notes.append(f"{phase}: {name:<16}{seconds - before.get(name, 0):6.2f} s CPU {peaks[name] / 1e6:5.0f} MB")


def _family_usage(parent: psutil.Process) -> tuple[float, int]:
    # Our own children are the subjects, which have their own lines.
    family = [parent] if parent == psutil.Process() else [parent, *parent.children(recursive=True)]
    seconds, resident = 0.0, 0
    for process in family:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
            resident = max(resident, process.memory_info().rss)
    return seconds, resident
