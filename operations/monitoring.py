"""Each process reports to PostgreSQL, so one scrape of any server covers all servers and workers."""

import asyncio
import contextlib
import os
import socket
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from importlib.metadata import version

import structlog
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from redis.exceptions import RedisError

from ledger.errors import Unavailable
from operations.context import Context
from runtime import metrics
from store import monitoring as store
from tenants.access import Caller

_REPORT_SECONDS, _BEAT_SECONDS, _LEAVE_SECONDS = 1, 5, 5

_BACKLOG_GAUGES = {
    "reads_due": "Gateway reads that are due and not begun.",
    "reads_set_aside": "Reads that kept failing, and wait for an operator.",
    "oldest_due_read_seconds": "How long a read has been due, polls and imports aside.",
    "oldest_waiting_event_seconds": "The age of the oldest event that is stored and not applied.",
    "intents_for_review": "Intents that need a person.",
    "oldest_pending_intent_seconds": "The age of the oldest intent whose outcome is not known.",
    "orders_for_attention": "Orders with something for a person to see.",
    "tenants_paused": "Tenants with a tenant-wide pause on sending.",
    "subscriptions_failing": "Subscriptions whose URL is not taking notifications.",
}

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def reporting(context: Context, role: str) -> AsyncIterator[None]:
    process = {"id": f"{socket.gethostname()}:{os.getpid()}", "role": role, "release": version("tillwatch")}
    with contextlib.suppress(Unavailable):
        await context.database.run(store.beat, **process)
    leaving = asyncio.Event()
    reporter = asyncio.create_task(_keep_reporting(context, process, leaving))
    try:
        yield
    finally:
        leaving.set()
        await asyncio.wait([reporter], timeout=_LEAVE_SECONDS)
        reporter.cancel()


async def _keep_reporting(context: Context, process: dict[str, str], leaving: asyncio.Event) -> None:
    beaten_at, last_round = time.monotonic(), False
    while not last_round:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REPORT_SECONDS):
                last_round = await leaving.wait()
        try:
            await _report(context)
            if last_round:
                await context.database.run(store.leave, id=process["id"])
            elif time.monotonic() - beaten_at >= _BEAT_SECONDS:
                await context.database.run(store.beat, **process)
                beaten_at = time.monotonic()
        except Unavailable:
            continue
        except Exception:
            log.exception("report failed")


async def _report(context: Context) -> None:
    if counts := metrics.take():
        try:
            rows = [(name, ",".join(labels), value) for name, labels, value in counts]
            await context.database.run(store.add_counts, counts=rows)
        except Unavailable:
            metrics.put_back(counts)
            raise


class _Scrape:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


async def scrape(context: Context, caller: Caller) -> bytes:
    """Prometheus's text format. Without the database there is only the news that it is down."""
    caller.require("read", None)
    try:
        await _report(context)
        families = [*await _counted(context), *await _measured(context)]
    except Unavailable:
        families = []
    families.append(_gauge("database_up", "Whether this server reaches PostgreSQL.", {(): bool(families)}))
    families.append(_gauge("redis_up", "Whether this server reaches Redis.", {(): await _redis_answers(context)}))
    return generate_latest(_Scrape(families))


async def _redis_answers(context: Context) -> bool:
    try:
        return bool(await context.redis.ping())
    except (RedisError, OSError):
        return False


async def _counted(context: Context) -> list[Metric]:
    totals: defaultdict[str, dict[metrics.Labels, float]] = defaultdict(dict)
    for row in await context.database.run(store.totals):
        totals[row.name][tuple(row.labels.split(","))] = row.value
    return [each.family(totals[name]) for name, each in metrics.ALL.items()]


async def _measured(context: Context) -> list[Metric]:
    [backlog] = await context.database.run(store.backlog)
    alive = Counter(each.role for each in await context.database.run(store.processes) if each.alive)
    failing = await context.database.run(store.failing_accounts)
    return list(_gauges(backlog, alive, failing))


def _gauges(backlog: store.Backlog, alive: Counter[str], failing: list[store.Failing]) -> Iterator[Metric]:
    for name, meaning in _BACKLOG_GAUGES.items():
        yield _gauge(name, meaning, {(): getattr(backlog, name)})
    states = ("scheduled", "sending", "pending")
    yield _gauge(
        "intents", "Unsettled intents.", {(each,): getattr(backlog, f"intents_{each}") for each in states}, ["state"]
    )
    yield _gauge(
        "processes", "Processes that are alive.", {(each,): alive[each] for each in ("server", "worker")}, ["role"]
    )
    yield _gauge(
        "accounts_failing",
        "Accounts that are backing off from their gateway.",
        {(each.gateway, each.fault): each.count for each in failing},
        ["gateway", "fault"],
    )


def _gauge(name: str, meaning: str, values: Mapping[metrics.Labels, float], labels: Sequence[str] = ()) -> Metric:
    family = GaugeMetricFamily(f"tillwatch_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
