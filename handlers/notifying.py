"""One turn of a leased subscription: post a batch of changes, then log it and move the cursor in one commit."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec
from standardwebhooks import Webhook

from operations.changes import change_view
from operations.context import Context
from operations.subscriptions import open_target
from runtime.posting import post
from store import changes, deliveries, subscriptions
from store.changes import ChangeRow
from store.deliveries import DeliveryAttempt, DeliveryRow, Logged

_BATCH = 200
_POSTS_AT_ONCE = 16
_TIMEOUT = timedelta(seconds=10)
_RETRY_GAP_MAX = timedelta(hours=6)
_PAUSE_MAX = timedelta(seconds=60)
_ROTATION_GRACE = timedelta(days=1)
_ATTEMPTS_KEPT = 50
_STARTING_SECONDS = 1.0


class Turn:
    def __init__(self, context: Context, session: aiohttp.ClientSession, leased: subscriptions.Leased) -> None:
        self._context = context
        self._session = session
        self._leased = leased
        self._began = time.monotonic()
        target = open_target(context.sealer, leased)
        in_use = target.signing if leased.now < leased.rotated_at + _ROTATION_GRACE else target.signing[:1]
        self._url = target.url
        self._signers = [Webhook(secret) for secret in in_use]
        self._done: list[DeliveryRow] = []

    async def take(self) -> None:
        waiting = await self._load()
        # The last post starts and ends well inside the lease. Those that are not reached wait for the next turn.
        lease = self._context.timing.lease
        start_by = time.monotonic() + min(_STARTING_SECONDS, lease.total_seconds() * 0.2)
        timeout = min(_TIMEOUT, lease * 0.5).total_seconds()
        remaining = iter(waiting)

        async def sender() -> None:
            for change in remaining:
                await self._deliver(change, timeout)
                if time.monotonic() > start_by:
                    return

        await asyncio.gather(*(sender() for _ in waiting[:_POSTS_AT_ONCE]))
        await self._record()

    async def _load(self) -> Sequence[ChangeRow]:
        """A failing subscriber is only probed, so an outage costs little and leaves the backlog its attempts."""
        leased, limit = self._leased, 1 if self._leased.failures else _BATCH
        async with self._context.database.connect() as connection:
            retries = await deliveries.due(connection, tenant=leased.tenant_id, subscription=leased.id, limit=limit)
            fresh = await changes.of_tenant(connection, tenant=leased.tenant_id, seq=leased.after_seq, limit=limit)
        # Each kind gets half of the first posts. Fresh ones stay in order, so the cursor passes none that is untried.
        return [*retries[: _POSTS_AT_ONCE // 2], *fresh, *retries[_POSTS_AT_ONCE // 2 :]]

    async def _deliver(self, change: ChangeRow, timeout: float) -> None:
        data, sent_at = change_view(change, self._leased.epoch), datetime.now(UTC)
        kind = "intent.changed" if data["intent"] else "order.changed"
        body = msgspec.json.encode({"type": kind, "timestamp": change.at, "data": data})
        headers = {
            "webhook-id": data["id"],
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": " ".join(each.sign(data["id"], sent_at, body.decode()) for each in self._signers),
        }
        status, error = await post(self._session, self._url, headers, body, timeout)
        # On the database's clock, like every due time.
        now = self._leased.now + timedelta(seconds=time.monotonic() - self._began)
        self._done.append(self._log_row(change, {"at": now, "status": status, "error": error}))

    def _log_row(self, change: ChangeRow, attempt: DeliveryAttempt) -> DeliveryRow:
        tries, earlier = (change.tries + 1, change.attempts) if isinstance(change, Logged) else (1, [])
        again = attempt["error"] and tries < self._leased.max_attempts
        return DeliveryRow(
            tenant_id=change.tenant_id,
            subscription_id=self._leased.id,
            seq=change.seq,
            state="pending" if again else "failed" if attempt["error"] else "delivered",
            tries=tries,
            attempts=[*earlier, attempt][-_ATTEMPTS_KEPT:],
            due_at=attempt["at"] + self._context.timing.backoff(tries, _RETRY_GAP_MAX) if again else None,
            updated_at=attempt["at"],
        )

    async def _record(self) -> None:
        leased, timing = self._leased, self._context.timing
        seq = max([leased.after_seq, *(row.seq for row in self._done)])
        errors = [error for row in self._done if (error := row.attempts[-1]["error"])]
        failures, pause = leased.failures, timedelta(0)
        if len(errors) < len(self._done):
            failures = 0
        elif seq > leased.after_seq:
            # A failed retry does not count: one change that the subscriber cannot take must not slow the others.
            failures += 1
            pause = timing.backoff(failures, min(_PAUSE_MAX, timing.retry_base * 12), pace=0.2)
        async with self._context.database.transaction() as connection:
            still_ours = await subscriptions.release(
                connection,
                tenant=leased.tenant_id,
                name=leased.name,
                lease=leased.lease,
                seq=seq,
                failures=failures,
                error=errors[-1] if errors else None,
                pause=pause,
            )
            if still_ours:
                await deliveries.save(connection, deliveries=self._done)
