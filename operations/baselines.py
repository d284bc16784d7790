"""Giving a payment the amounts that it had before its notifications came to us, where its gateway cannot be read."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import Field

from ledger import money
from ledger.errors import Conflict, Invalid
from ledger.payments import PaymentKey
from operations import matching, registering
from operations.books import Books
from operations.context import Context
from operations.inputs import Attachment, Explained, Input, Moment
from operations.journal import Change
from operations.views import OrderView, order_view
from store import baselines as store
from store.baselines import Baseline, BaselineRow
from store.reads import URGENT
from tenants.access import Caller

Part = Annotated[int, Field(strict=True, ge=0, le=money.AMOUNT_MAX, description="In ISO 4217 minor units.")]


class Amounts(Input):
    held: Part = 0
    captured: Part = 0
    refunded: Part = 0
    paid_at: Moment | None = Field(None, description="Dates its movements. By default they are dated today.")

    def of_payment(self, amount: int, currency: str) -> Baseline:
        if self.held + self.captured > amount:
            whole = money.display(amount, currency)
            raise Invalid("invalid_baseline", f"held and captured add up to more than the payment's {whole}.")
        if self.refunded > self.captured:
            raise Invalid("invalid_baseline", "refunded is more than captured.")
        parts = {"held": self.held, "captured": self.captured, "refunded": self.refunded}
        return Baseline(currency=currency, amount=amount, at=self.paid_at, **parts)


class NewBaseline(Amounts, Attachment, Explained):
    pass


async def known(context: Context, tenant_id: str, payments: Sequence[PaymentKey]) -> dict[PaymentKey, Baseline]:
    rows = await context.database.run(store.of_payments, tenant=tenant_id, payments=payments) if payments else []
    return {(row.account_id, row.payment_id): row.baseline for row in rows}


def record(books: Books, order_id: str, key: PaymentKey, baseline: Baseline) -> None:
    """The caller owes the payment a read, which is what brings the amounts to its order."""
    books.also(store.save, BaselineRow(books.tenant.id, *key, baseline))
    books.note(order_id, "payment.baselined", {"account": key[0], "payment": key[1], **msgspec.to_builtins(baseline)})


async def put(context: Context, caller: Caller, tenant_id: str, order_id: str, new: NewBaseline) -> OrderView:
    """Attaches the payment if need be, and replaces any baseline that it has."""
    await context.admit(caller, "operator", tenant_id)
    await registering.check_accounts(context, tenant_id, [new])
    spec = (await context.directory.account(tenant_id, new.account)).client.spec
    if spec.readable:
        raise Conflict("gateway_is_readable", f"{spec.title} tells a payment's amounts itself. Attach the payment.")
    key = (new.account, new.id)
    before = (await known(context, tenant_id, [key])).get(key)

    def apply(books: Books) -> OrderView:
        order = books.dossier(order_id).order
        matching.check_free(books, key, order_id)
        amount = new.amount or matching.known_or_new(books, key).part or order.amount
        baseline = new.of_payment(amount, order.currency)
        matching.attach(books, order_id, key, new.amount, URGENT)
        if baseline != before:
            record(books, order_id, key, baseline)
            books.owe(*key, URGENT)
        books.post(caller.actor, new.reason)
        return order_view(books, order_id)

    return await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id], payments=[key]))
