"""A run's records, grouped by the order that they are about."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Record = dict[str, Any]

AMOUNTS = ("authorized", "captured", "refunded", "refund_pending", "disputed", "charged_back")
UNSETTLED = ("scheduled", "sending", "pending")
_OF_AN_ORDER = ("registered", "asked", "steered", "change", "audit", "payment", "order")


class Finding(NamedTuple):
    """A violation of a rule or, if an excuse is named, what would have been one."""

    rule: str
    where: str
    what: str
    excuse: str | None = None


@dataclass(slots=True)
class Case:
    """All that is known of one order id in one tenant."""

    tenant: str
    id: str
    records: defaultdict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))
    beyond_recovery: bool = False  # A webhook was dropped for good, at a gateway that has nothing else to go by.

    @property
    def order(self) -> Record | None:
        """As Tillwatch showed it at the end."""
        return next(iter(self.records["order"]), None)

    @property
    def intents(self) -> dict[str, Record]:
        return {each["key"]: each for each in self.order["intents"]} if self.order else {}

    @property
    def entries(self) -> list[Record]:
        return [entry for payment in self.records["payment"] for entry in payment["entries"]]

    def movements(self, asked: Record) -> list[Record]:
        """The entries that carry out a request, known by kind and amount and not by anything Tillwatch says."""
        actor = "api" if asked["sent_by"] == "tillwatch" else "dashboard"
        return [
            each
            for each in self.entries
            if (each["kind"], each["by"]) == (asked["kind"], actor)
            and asked["amount"] in (None, each["amount"])
            and each["state"] != "failed"
        ]

    def finding(self, rule: str, what: str, excuse: str | None = None) -> Finding:
        return Finding(rule, f"{self.tenant} {self.id}", what, excuse)

    @property
    def excuse_for_not_knowing(self) -> str | None:
        return "webhook_beyond_recovery" if self.beyond_recovery else None


class History:
    _WEBHOOKS_ONLY = ("adyen",)

    def __init__(self, records: Iterable[Record]) -> None:
        self.records: defaultdict[str, list[Record]] = defaultdict(list)
        cases: dict[tuple[str, str], Case] = {}
        for record in records:
            kind = record["record"]
            self.records[kind].append(record)
            if kind in _OF_AN_ORDER and (order := record["id" if kind == "order" else "order"]) is not None:
                key = record["tenant"], order
                (cases.get(key) or cases.setdefault(key, Case(*key))).records[kind].append(record)
        self.cases = list(cases.values())
        self.gateways: dict[str, str] = {each["tenant"]: each["gateway"] for each in self.records["tenant"]}
        self.beyond_recovery = {
            (each["tenant"], each["payment"])
            for each in self.records["webhook"]
            if not each["acknowledged"] and self.gateways[each["tenant"]] in self._WEBHOOKS_ONLY
        }
        for case in self.cases:
            payments = case.records["payment"]
            case.beyond_recovery = any((case.tenant, each["id"]) in self.beyond_recovery for each in payments)


def load(path: Path) -> History:
    with path.open("rb") as lines:
        return History(map(json.loads, lines))
