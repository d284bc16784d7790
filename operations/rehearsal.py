"""A dry run's memory: what earlier batches would have written, kept in a temporary file so that memory stays flat."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec

from ledger.orders import Order
from ledger.payments import Payment, PaymentKey
from operations.books import Books, Writes
from store.baselines import Baseline

Kept = TypeVar("Kept")


class Rehearsal:
    def __init__(self) -> None:
        self._file = sqlite3.connect("")  # SQLite deletes a database with no name when it is closed.
        self._file.execute("CREATE TABLE kept (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID")

    def close(self) -> None:
        self._file.close()

    def stage(
        self, books: Books, writes: Writes, ids: Sequence[str], references: Sequence[str], keys: Sequence[PaymentKey]
    ) -> Books:
        """A copy of the books as the real run would find them. What is written to it goes to `writes` alone."""
        copy = Books(books.tenant, books.now, books.timing, writes)
        for dossier in books.dossiers.values():
            copy.hold_order(dossier.order).intents.update(dossier.intents)
        for payment in books.payments.values():
            copy.hold_payment(payment)
        holders = self._get("reference", references, str).values()
        for order in self._get("order", {*ids, *holders}, Order).values():
            copy.hold_order(order)
        for payment in self._get("payment", map(_name, {*keys, *books.payments}), Payment).values():
            copy.payments[payment.key] = payment
        return copy

    def baselines(self, keys: Sequence[PaymentKey]) -> dict[PaymentKey, Baseline]:
        found = self._get("baseline", map(_name, keys), Baseline)
        return {key: found[_name(key)] for key in keys if _name(key) in found}

    def remember(self, writes: Writes, baselines: Mapping[PaymentKey, Baseline]) -> None:
        self._put("order", {each.id: each for each in writes.orders.values()})
        self._put("reference", {each.reference: each.id for each in writes.orders.values()})
        self._put("payment", {_name(each.key): each for each in writes.payments.values()})
        self._put("baseline", {_name(key): each for key, each in baselines.items()})
        self._file.commit()

    def _get(self, kind: str, names: Iterable[str], shape: type[Kept]) -> dict[str, Kept]:
        rows = self._file.execute(
            "SELECT wanted.value, kept.value FROM json_each(?) AS wanted CROSS JOIN kept ON name = ? || wanted.value",
            (msgspec.json.encode(list(names)).decode(), f"{kind} "),
        )
        return {name: msgspec.json.decode(value, type=shape) for name, value in rows}

    def _put(self, kind: str, values: Mapping[str, object]) -> None:
        rows = ((f"{kind} {name}", msgspec.json.encode(value)) for name, value in values.items())
        self._file.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)


def _name(key: PaymentKey) -> str:
    return "/".join(key)
