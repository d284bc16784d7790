"""Registering a stream of orders. An import only adds, so an old file cannot undo what has happened since."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Literal

from msgspec import Struct

from ledger import money
from ledger.errors import Conflict, Refusal
from ledger.orders import Order
from ledger.payments import PaymentKey
from operations import baselines, registering, tenancy
from operations.books import Books, Writes
from operations.context import Context
from operations.inputs import NewOrder
from operations.rehearsal import Rehearsal
from store.baselines import Baseline
from store.reads import BACKGROUND
from tenants.access import Caller

# The tenant's live work waits for one batch at most.
BATCH_ROWS = 1000

Result = Literal["created", "updated", "unchanged", "refused"]
Baselines = dict[PaymentKey, Baseline]


class Row(Struct):
    line: int
    order: NewOrder  # With one payment at most.
    baseline: Baseline | None = None

    @property
    def payment(self) -> PaymentKey:
        return self.order.payments[0].account, self.order.payments[0].id


class Outcome(Struct):
    line: int
    id: str | None
    result: Result
    code: str | None = None
    detail: str | None = None


async def accounts(context: Context, caller: Caller, tenant_id: str) -> dict[str, bool]:
    """The accounts that rows may name, and whether each one's gateway can be read."""
    if (await tenancy.get_tenant(context, caller, tenant_id))["state"] == "closed":
        raise tenancy.tenant_closed()
    found = await context.directory.accounts_of(tenant_id)
    return {name: account.client.spec.readable for name, account in found.items()}


async def run(
    context: Context, caller: Caller, tenant_id: str, rows: Iterator[Row | Outcome], *, dry_run: bool = False
) -> AsyncIterator[list[Outcome]]:
    """Each batch's outcomes, once it is committed. A row that could not be read comes in as its own outcome."""
    await context.admit(caller, "operator", tenant_id)

    def read_ahead() -> asyncio.Future[list[Row | Outcome]]:
        # In a thread: it overlaps the commit, and a slow pipe cannot stall a transaction that holds the tenant's lock.
        return asyncio.get_running_loop().run_in_executor(None, list, islice(rows, BATCH_ROWS))

    with closing(Rehearsal()) as rehearsal:
        ahead = read_ahead()
        while batch := await ahead:
            ahead = read_ahead()
            sound = [row for row in batch if isinstance(row, Row)]
            outcomes = iter(await _submit(context, caller, tenant_id, sound, rehearsal if dry_run else None))
            yield [next(outcomes) if isinstance(row, Row) else row for row in batch]


async def _submit(
    context: Context, caller: Caller, tenant_id: str, rows: Sequence[Row], rehearsal: Rehearsal | None
) -> list[Outcome]:
    based = [row.payment for row in rows if row.baseline]
    known = await baselines.known(context, tenant_id, based) | (rehearsal.baselines(based) if rehearsal else {})

    def apply(books: Books) -> tuple[list[Outcome], Writes, Baselines]:
        unsaved, now_known = Writes(), dict(known)
        if rehearsal:
            ids, references = [row.order.id for row in rows], [row.order.reference or row.order.id for row in rows]
            books = rehearsal.stage(
                books, unsaved, ids, references, [row.payment for row in rows if row.order.payments]
            )
        return [_outcome(books, caller, row, now_known) for row in rows], unsaved, now_known

    change = registering.change_for(tenant_id, [(row.order.id, row.order) for row in rows], apply)
    outcomes, unsaved, now_known = await context.journal.submit(change)
    if rehearsal:
        rehearsal.remember(unsaved, now_known)
    return outcomes


def _outcome(books: Books, caller: Caller, row: Row, known: Baselines) -> Outcome:
    order_id = row.order.id
    before = books.dossiers[order_id].order if order_id in books.dossiers else None
    try:
        if before:
            _require_same_terms(books, before, row)
        if row.baseline and known.get(row.payment, row.baseline) != row.baseline:
            raise Conflict("baseline_differs", "The payment has another baseline. Correct it through the API.")
        held = books.payments.get(row.payment) if row.baseline else None
        dossier = registering.enter(books, caller, order_id, row.order, BACKGROUND)
    except Refusal as refusal:
        return Outcome(row.line, order_id, "refused", refusal.code, refusal.detail)
    if row.baseline and row.payment not in known:
        known[row.payment] = row.baseline
        baselines.record(books, order_id, row.payment, row.baseline)
        if held:  # A new payment was owed its read when it was attached.
            books.owe(*row.payment, BACKGROUND)
        books.post(caller.actor, "import")
    if before is None:
        return Outcome(row.line, order_id, "created")
    return Outcome(row.line, order_id, "unchanged" if dossier.order.version == before.version else "updated")


def _require_same_terms(books: Books, order: Order, row: Row) -> None:
    new = row.order
    if (new.amount, new.currency, new.reference or order.reference) != (order.amount, order.currency, order.reference):
        terms = f"{money.display(order.amount, order.currency)} and the reference {order.reference!r}"
        raise Conflict(
            "order_differs",
            f"An earlier row or registration gave this id {terms}. Correct the row, or amend the order by the API.",
        )
    payment = books.payments.get(row.payment) if new.payments else None
    if payment and payment.order_id == order.id and payment.part and new.payments[0].amount not in (None, payment.part):
        part = money.display(payment.part, order.currency)
        raise Conflict("order_differs", f"An earlier row or registration gave this payment the amount {part}.")
