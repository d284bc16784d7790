"""Callers that share round trips."""

import asyncio

import pytest

from runtime.batching import Batcher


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


@pytest.mark.parametrize(("callers", "alternate", "size"), [(64, False, 64), (64, True, 32), (10, True, 10)])
def test_only_a_crowd_that_alternates_is_served_in_halves(callers, alternate, size):
    assert batch_sizes(callers, alternate=alternate) == [size] * (callers * 5 // size)
