"""From a file's records to orders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ledger import money
from ledger.errors import Invalid
from operations.baselines import Amounts
from operations.importing import Outcome, Row
from operations.inputs import NewOrder, parse
from tillwatch.importing import cells
from tillwatch.importing.tables import IDS, Record, Table

_BASELINE = ("held", "captured", "refunded")


@dataclass(frozen=True, slots=True)
class Rows:
    table: Table
    accounts: Mapping[str, bool]  # Whether each one's gateway can be read.
    decimal_mark: str | None = None

    def __iter__(self) -> Iterator[Row | Outcome]:
        for line, record in self.table:
            if isinstance(record, str):
                yield Outcome(line, None, "refused", "invalid_row", record)
                continue
            try:
                yield self._row(line, record)
            except Invalid as refusal:
                named = ascii(record["id"])[:80].strip("'") if "id" in record else None
                yield Outcome(line, named, "refused", "invalid_row", refusal.detail)

    def _row(self, line: int, record: Record) -> Row:
        values = self._values(record)
        terms = {name: values[name] for name in ("id", "currency", "amount", "reference") if name in values}
        amounts = {name: values[name] for name in _BASELINE if name in values}
        if "payment" not in values:
            if any(amounts.values()):
                raise _fault("payment", "is empty, so held, captured and refunded belong to nothing")
            return Row(line, parse(NewOrder, terms))
        account = self._account(record)
        payment = {"account": account, "id": values["payment"], "amount": values.get("payment_amount")}
        order = parse(NewOrder, terms | {"payments": [payment]})
        if self.accounts[account] or not amounts:
            return Row(line, order)
        baseline = parse(Amounts, amounts | {"paid_at": _paid_at(record.get("paid_at"))})
        return Row(line, order, baseline.of_payment(payment["amount"] or order.amount, order.currency))

    def _values(self, record: Record) -> dict[str, Any]:
        """Ids as text, and amounts in minor units under the name of their major column."""
        name = "currency"
        try:
            if name not in record:
                raise ValueError("is empty")
            currency = money.currency_code(str(record[name]).strip())
            values: dict[str, Any] = {name: currency}
            for name, cell in record.items():
                if name in IDS:
                    values[name] = cells.json_id(cell) if self.table.is_json else cells.sheet_id(cell)
                elif name not in ("currency", "account", "paid_at"):
                    major = name.removesuffix("_minor")
                    amount = cells.amount(cell, currency, minor=major != name, decimal_mark=self.decimal_mark)
                    if values.setdefault(major, amount) != amount:
                        raise ValueError(f"{major} and {major}_minor disagree; give one of them")
            if "amount" not in values or "id" not in values:
                name = "amount" if "id" in values else "id"
                raise ValueError("is empty")
        except ValueError as error:
            raise _fault(name, str(error)) from None
        return values

    def _account(self, record: Record) -> str:
        if "account" not in record and len(self.accounts) == 1:
            return next(iter(self.accounts))
        account = str(record.get("account"))
        if account not in self.accounts:
            raise _fault("account", f"must be one of the tenant's: {', '.join(self.accounts) or 'it has none yet'}")
        return account


def _paid_at(cell: object) -> datetime | None:
    if cell is None:
        return None
    try:
        moment = datetime.fromisoformat(str(cell))
    except ValueError:
        raise _fault("paid_at", f"{str(cell)[:40]!r} must be an ISO 8601 date, like 2026-12-31") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _fault(column: str, why: str) -> Invalid:
    return Invalid("invalid_row", f"{column}: {why}")
