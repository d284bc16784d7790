"""Faults of processes and servers. Each lane has its own pace, so faults of different lanes overlap."""

import asyncio
import itertools
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from redis import RedisError
from redis.asyncio import Redis

from chaos.cluster import Cluster, Member
from chaos.proxy import CUTS
from chaos.run import LEASE_SECONDS, Run
from tillwatch.dev.server import PrivateServer

Action = Callable[[], Awaitable[None]]
_ROLES = ("server", "worker")
_CUT_WAIT_SECONDS = 5


async def lane(run: Run, name: str, period: float, actions: Sequence[Action]) -> None:
    """Takes the actions in turn, one in each period on average. One that has begun is always finished."""
    dice = run.dice("lane", name)
    due = time.monotonic() + dice.uniform(1, min(period, 10))
    for action in itertools.cycle(dice.sample(actions, len(actions))):
        if not await run.storm_lasts(due - time.monotonic()):
            return
        await run.attempt(action())
        due = max(due + period * dice.uniform(0.5, 1.5), time.monotonic() - period)


class Nemesis:
    def __init__(self, run: Run, cluster: Cluster) -> None:
        self._run = run
        self._cluster = cluster
        self._dice = run.dice("nemesis")

    def lanes(self) -> list[Coroutine[None, None, None]]:
        run, cluster = self._run, self._cluster
        ends = [partial(self._end, role, how) for role in _ROLES for how in (signal.SIGKILL, signal.SIGTERM)]
        crash_redis = partial(self._crash, cluster.redis)
        return [
            lane(run, "ends", 6, ends),
            lane(run, "freezes", 8, [partial(self._freeze, role) for role in _ROLES]),
            lane(run, "postgres", 45, [partial(self._crash, cluster.postgres)]),
            lane(run, "cuts", 1.5, [partial(self._cut, how) for how in CUTS]),
            lane(run, "redis", 3, [crash_redis, self._flush_redis]),
        ]

    @asynccontextmanager
    async def _victim(self, role: str) -> AsyncIterator[Member]:
        """Two lanes take victims and each role has two members, so one is always free."""
        member = self._dice.choice(
            [each for each in self._cluster.members if each.role == role and not each.in_trouble]
        )
        member.in_trouble = True
        try:
            await asyncio.to_thread(member.revive, self._run)
            yield member
        finally:
            member.in_trouble = False

    async def _end(self, role: str, how: signal.Signals) -> None:
        async with self._victim(role) as member:
            await asyncio.to_thread(member.child.stop, how)
            self._run.fired(f"{role}_{how.name.lower()}", process=member.child.name)
            await asyncio.to_thread(member.start)

    async def _freeze(self, role: str) -> None:
        async with self._victim(role) as member:
            os.kill(member.child.pid, signal.SIGSTOP)
            self._run.fired(f"{role}_sigstop", process=member.child.name)
            await asyncio.sleep(LEASE_SECONDS + self._dice.uniform(0.2, 1.5))
            os.kill(member.child.pid, signal.SIGCONT)

    async def _crash(self, server: PrivateServer) -> None:
        await asyncio.to_thread(server.kill)
        self._run.fired(f"{server.name}_crash")
        await asyncio.sleep(self._dice.uniform(0, 1))
        await asyncio.to_thread(server.start)

    async def _cut(self, how: str) -> None:
        try:
            self._run.fired(await asyncio.wait_for(self._cluster.cut(how), _CUT_WAIT_SECONDS))
        except TimeoutError:
            self._cluster.tell_proxy("")

    async def _flush_redis(self) -> None:
        with suppress(RedisError):
            async with Redis.from_url(self._cluster.redis.url, socket_timeout=5) as client:
                await client.flushall()
            self._run.fired("redis_flush")
