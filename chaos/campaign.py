"""One run from start to end: the storm, the calm, and the final reading."""

import asyncio
import itertools
import time
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import aiohttp

from chaos import cluster, ending, expiry, operators, stories
from chaos.checker.liveliness import FAULTS, REST_SECONDS_MAX
from chaos.client import Client
from chaos.cluster import Cluster
from chaos.following import PLATFORM, Follower
from chaos.gateway_side import GatewaySide
from chaos.nemesis import Nemesis
from chaos.run import LEASE_SECONDS, Plan, Run
from chaos.sale import Sale
from chaos.shop import Shop
from chaos.traits import TRAITS
from sandbox import Sandbox

_OPEN_SALES_SECONDS = 20  # Of orders that may be under way at once. A slow machine gets less load, not a backlog.
_OVERTIME_SECONDS = 60
_READING_SECONDS = 300
_PROGRESS_SECONDS = 30


async def run(plan: Plan, directory: Path) -> Path:
    """Returns the path of the history."""
    path = directory / "history.jsonl"
    with path.open("wb") as history, Sandbox() as sandbox:
        this = Run(plan, history)
        this.record("plan", **asdict(plan), lease_seconds=LEASE_SECONDS)
        # Idle connections are dropped before the servers would, so that a request is seldom lost for no fault.
        connector = aiohttp.TCPConnector(limit=0, limit_per_host=500, keepalive_timeout=3)
        async with cluster.running(directory) as installation, aiohttp.ClientSession(connector=connector) as session:
            admin = Client(this, session, installation.urls, installation.admin_token)
            await Campaign(this, installation, sandbox, admin).conduct()
    return path


class Campaign:
    def __init__(self, run: Run, installation: Cluster, sandbox: Sandbox, admin: Client) -> None:
        self._run = run
        self._cluster = installation
        # The last tenant of each gateway is the one whose keys expire.
        self._by_gateway = [
            [
                Shop(run, admin, f"{gateway}-{number}", sandbox.merchant(gateway))
                for number in range(run.plan.tenants_per_gateway + 1)
            ]
            for gateway in TRAITS
        ]
        self._shops = list(itertools.chain(*self._by_gateway))
        for shop in (group[1] for group in self._by_gateway):
            shop.merchant.pending_refunds = shop.traits.announces_changes
            shop.merchant.pending_captures = shop.traits.pending_captures
        self._platform = Follower(replace(admin, prefix="/v1"), PLATFORM, {shop.id: shop for shop in self._shops})
        self._followers = [Follower(shop.api, shop.id) for shop in self._shops]
        self._sides: list[GatewaySide] = []
        self._gateways_busy = False

    async def conduct(self) -> None:
        await _together(shop.open() for shop in self._shops)
        async with asyncio.TaskGroup() as tasks:
            gateways = tasks.create_task(self._run_gateways(tasks))
            background = [self._platform.follow(0.2), self._show_progress()]
            background += [follower.follow(5) for follower in self._followers]
            endless = [tasks.create_task(each) for each in background]
            await self._storm_and_calm()
            # In a run that never came to rest, a webhook acknowledged after its tenant was read would look lost.
            gateways.cancel()
            for side in self._sides:
                side.stop()
            async with asyncio.timeout(_READING_SECONDS):
                await self._read_back()
            for task in endless:
                task.cancel()

    async def _storm_and_calm(self) -> None:
        run, busy = self._run, [shop for group in self._by_gateway for shop in group[:-1]]
        faults = [*Nemesis(run, self._cluster).lanes(), *operators.lanes(run, busy)]
        load = [
            self._sell(busy),
            *(expiry.expire_keys(group[-1], self._cluster.postgres.url) for group in self._by_gateway),
        ]
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, asyncio.TaskGroup() as tasks:
                loading = [tasks.create_task(each) for each in faults + load]
                await self._let_storm_blow()
                run.calm.set()
                run.record("calm")
                limit.reschedule(asyncio.get_running_loop().time() + REST_SECONDS_MAX)
                await asyncio.wait(loading)
                await self._come_to_rest()
                run.record("rest")

    async def _let_storm_blow(self) -> None:
        """A short run on a slow machine goes on until it has met each kind of fault."""
        await asyncio.sleep(self._run.plan.storm_seconds)
        for _ in range(_OVERTIME_SECONDS):
            if all(self._run.faults[fault] for fault in FAULTS):
                return
            await asyncio.sleep(1)

    async def _sell(self, shops: list[Shop]) -> None:
        run, dice, rate = self._run, self._run.dice("sales"), self._run.plan.orders_per_second
        room, due = asyncio.Semaphore(int(rate * _OPEN_SALES_SECONDS)), time.monotonic()
        # Each shop has an order early, however small its share.
        shares = [shop.traits.share for shop in shops]
        chosen = itertools.chain(shops * 2, (dice.choices(shops, shares)[0] for _ in itertools.count()))
        async with asyncio.TaskGroup() as sales:
            for number, shop in enumerate(chosen):
                await room.acquire()
                due = max(due + 1 / rate, time.monotonic() - 5)
                if not await run.storm_lasts(due - time.monotonic()):
                    return
                [story] = dice.choices(list(stories.SHARES), list(stories.SHARES.values()))
                sale = Sale(shop, run.dice("sale", number))
                sales.create_task(run.attempt(story(sale))).add_done_callback(lambda _: room.release())

    async def _run_gateways(self, tasks: asyncio.TaskGroup) -> None:
        for group in self._by_gateway:
            self._sides += [GatewaySide(shop, group[n - 1], tasks) for n, shop in enumerate(group)]
        while True:
            self._gateways_busy = sum(side.step() for side in self._sides) > 0
            await asyncio.sleep(0.05)

    async def _come_to_rest(self) -> None:
        for member in self._cluster.members:
            await asyncio.to_thread(member.revive, self._run)
        # A stale read that was set up and never asked for would otherwise strike after the faults have stopped.
        for shop in self._shops:
            shop.merchant.faults.clear()
        await _together(map(ending.make_up_for_dropped_webhooks, self._shops))
        restless = self._shops
        while True:
            webhooks = self._run.counts["webhook"]
            await asyncio.sleep(1)
            await self._platform.catch_up()
            was_all = restless is self._shops
            restless = [shop for shop in restless if not ending.looks_at_rest(shop) or await ending.has_work_left(shop)]
            if not restless:
                if was_all and not self._gateways_busy and webhooks == self._run.counts["webhook"]:
                    return
                restless = self._shops

    async def _read_back(self) -> None:
        turn = asyncio.Semaphore(4)
        await _together(ending.write_down(shop, turn) for shop in self._shops)
        await asyncio.sleep(1)  # The feed of all tenants lists a change a moment after its commit.
        await _together(follower.catch_up() for follower in [self._platform, *self._followers])
        tracebacks = sum(member.child.log.read_bytes().count(b"Traceback (most") for member in self._cluster.members)
        self._run.record("end", tracebacks=tracebacks)

    async def _show_progress(self) -> None:
        counts = self._run.counts
        for seconds in itertools.count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
            await asyncio.sleep(_PROGRESS_SECONDS)
            so_far = (
                f"{counts['webhook']:,} events, {counts['asked']:,} intents, {counts['fault']:,} faults of all kinds"
            )
            print(f"{seconds:>4} s, {'calm' if counts['calm'] else 'storm'}: {so_far}", flush=True)


async def _together(work: Iterable[Coroutine[None, None, None]]) -> None:
    await asyncio.gather(*work)
