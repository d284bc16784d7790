"""One claim: take budget, choose due reads, lease them."""

import asyncio
import math
import secrets
import time
from collections.abc import Mapping
from datetime import timedelta
from itertools import compress

from msgspec import Struct

from handlers.budget import Budgets
from handlers.planning import Plan, is_short, plan
from operations.context import Context
from runtime.wakeups import AccountKey
from store import reads
from store.database import Connection
from store.reads import Allowance, Leased

HORIZON = timedelta(seconds=2)  # Work that is due later than this is left to a sweep.

# A gateway that hangs must not soak up the worker: an account has this many seconds of its budget in flight at most.
_BUDGET_SECONDS_IN_FLIGHT = 4
# Short of budget, it pays to look deep into the backlog for payments that share a page of the gateway's list.
_LOOKAHEAD = 10_000
_LIST_REST_BASES = 3  # In retry bases, so 15 s by default.


class Errand(Struct):
    """What one paid request is for: a single read, or a window of the gateway's list."""

    account: AccountKey
    batch: list[Leased]
    by_list: bool


class Claimer:
    def __init__(self, context: Context, budgets: Budgets) -> None:
        self._context = context
        self._budgets = budgets
        self._no_list_until: dict[AccountKey, float] = {}

    def stop_listing(self, account: AccountKey) -> None:
        """For a while, after a list that failed or held too few of our payments."""
        self._no_list_until[account] = (
            time.monotonic() + self._context.timing.retry_base.total_seconds() * _LIST_REST_BASES
        )

    async def claim(
        self, rooms: Mapping[AccountKey, int], in_flight: Mapping[AccountKey, int]
    ) -> tuple[list[Errand], list[reads.Due]]:
        """The errands, and when each account will have more."""
        # Together, so that the accounts that are not cached are loaded by one query.
        listing = set(compress(rooms, await asyncio.gather(*map(self._may_list, rooms))))
        accounts = [{"tenant_id": key[0], "account_id": key[1]} for key in rooms]
        leased: list[Leased] = []
        async with self._context.database.transaction() as connection:
            allowed = await reads.lock_budgets(connection, accounts=accounts)
            tokens = {(each.tenant_id, each.account_id): self._spendable(each, in_flight) for each in allowed}
            if plans := await self._plan(connection, rooms, tokens, listing - self._budgets.failing):
                leased = await reads.lease(
                    connection,
                    plans=[_row(key, each) for key, each in plans.items()],
                    lease=secrets.randbits(52) | 1 << 52,
                    length=self._context.timing.lease,
                )
            later = await reads.next_due(connection, accounts=accounts, horizon=HORIZON)
        return _errands(plans, leased), later

    async def _may_list(self, key: AccountKey) -> bool:
        if time.monotonic() < self._no_list_until.get(key, 0):
            return False
        try:
            return (await self._context.directory.account(*key)).client.spec.lists_payments
        except Exception:
            # Its own read will meet the same fault, and fail alone.
            return False

    def _spendable(self, allowance: Allowance, in_flight: Mapping[AccountKey, int]) -> int:
        key = (allowance.tenant_id, allowance.account_id)
        if allowance.failures:
            self._budgets.failing.add(key)
        else:
            self._budgets.failing.discard(key)
        most = min(math.ceil(allowance.rate * _BUDGET_SECONDS_IN_FLIGHT), self._budgets.windows.of(key))
        return min(allowance.tokens, most - in_flight.get(key, 0))

    async def _plan(
        self,
        connection: Connection,
        rooms: Mapping[AccountKey, int],
        tokens: Mapping[AccountKey, int],
        listing: set[AccountKey],
    ) -> dict[AccountKey, Plan]:
        def depth(key: AccountKey) -> int:
            if key in listing and is_short(tokens[key], rooms[key]):
                return max(rooms[key], _LOOKAHEAD // len(rooms))
            # Several rows may owe the same read.
            return min(rooms[key], tokens[key] * 4)

        accounts = [
            {"tenant_id": key[0], "account_id": key[1], "room": depth(key)} for key in tokens if tokens[key] > 0
        ]
        plans = {}
        for row in await reads.candidates(connection, accounts=accounts) if accounts else ():
            key = (row.tenant_id, row.account_id)
            if row.due:
                plans[key] = plan(row.due, tokens[key], rooms[key], may_list=key in listing)
        return plans


def _row(key: AccountKey, chosen: Plan) -> dict[str, object]:
    subjects = chosen.singles + [subject for window in chosen.windows for subject in window]
    return {"tenant_id": key[0], "account_id": key[1], "subjects": subjects, "cost": chosen.cost}


def _errands(plans: Mapping[AccountKey, Plan], leased: list[Leased]) -> list[Errand]:
    won = {(each.tenant_id, each.account_id, each.subject): each for each in leased}
    errands = []
    for key, chosen in plans.items():
        groups = [([subject], False) for subject in chosen.singles] + [(window, True) for window in chosen.windows]
        for subjects, by_list in groups:
            if batch := [found for subject in subjects if (found := won.get((*key, subject)))]:
                errands.append(Errand(key, batch, by_list))
    return errands
