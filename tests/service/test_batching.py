"""Callers that share round trips."""

import asyncio
import itertools

import pytest

from runtime.batching import Batcher
from runtime.pacing import Pace


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def batch_sizes(callers, **options):
    """Each caller asks again while the next batch runs, as one across a network does."""
    sizes = []

    async def work(items):
        sizes.append(len(items))
        await turns(10)
        return items

    async def call(batcher, number):
        for _ in range(5):
            assert await batcher.submit(number) == number
            await turns(3)

    async def run():
        batcher = Batcher(work, limit=1000, **options)
        await asyncio.gather(*(call(batcher, number) for number in range(callers)))

    asyncio.run(run())
    return sizes


def pace(cpu_share):
    return Pace(cpu=itertools.count(0, cpu_share).__next__, clock=itertools.count().__next__)


@pytest.mark.parametrize(("callers", "cpu_share", "size"), [(64, 0.9, 32), (64, 0.4, 64), (10, 0.9, 10)])
def test_a_crowd_is_halved_only_by_a_process_that_is_itself_busy(callers, cpu_share, size):
    assert batch_sizes(callers, pace=pace(cpu_share)) == [size] * (callers * 5 // size)
