"""Captures, refunds and disputes in order of time."""

from datetime import datetime
from typing import Literal

from typing_extensions import TypedDict

from ledger.payments import Problem
from ledger.snapshots import Mode, MovementState
from store.database import Statement

MovementKind = Literal["capture", "refund", "dispute"]
Place = tuple[datetime, str, str, str, str]


class MovementView(TypedDict):
    at: datetime
    kind: MovementKind
    state: MovementState
    amount: int
    currency: str
    gateway_id: str
    payment: str
    account: str
    mode: Mode | None
    order: str | None
    reference: str | None
    intent: str | None
    match: Literal["matched", "unmatched"] | Problem
    reversed: bool


def place_of(row: MovementView) -> Place:
    return row["at"], row["payment"], row["account"], row["kind"], row["gateway_id"]


# A charge that captures at once has no capture intent, so the charge is what moved that money.
_INTENT = """
    SELECT key FROM intents AS i
    WHERE (tenant_id, order_id) = (t.tenant_id, p.order_id) AND account_id = t.account_id AND payment_id = t.payment_id
      AND (kind = t.kind AND (gateway_id = t.id OR tag = m.tag) OR kind = 'charge' AND final AND t.kind = 'capture')
    ORDER BY kind = 'charge', number LIMIT 1"""

# Shops that share a gateway account all read each payment. A reference that we did not keep lacked our prefix.
_OURS = "(p.order_id IS NOT NULL OR p.reference IS NOT NULL OR coalesce(p.snapshot ->> 'reference', '') = '')"

after = Statement(
    f"""
    SELECT t.at, t.kind, m.state, m.amount, p.snapshot ->> 'currency' AS currency, t.id AS gateway_id,
           t.payment_id AS payment, t.account_id AS account, p.mode, p.order_id AS "order", p.reference,
           ({_INTENT}) AS intent, coalesce(m.reversed, false) AS reversed,
           CASE WHEN p.order_id IS NULL THEN 'unmatched' ELSE coalesce(p.problem, 'matched') END AS match
    FROM movement_times AS t, LATERAL (
        SELECT * FROM payments WHERE (tenant_id, id, account_id) = (t.tenant_id, t.payment_id, t.account_id) OFFSET 0
    ) AS p, LATERAL (
        SELECT * FROM movements_of(p.snapshot) AS m WHERE (m.kind, m.id, m.at) = (t.kind, t.id, t.at) LIMIT 1
    ) AS m
    WHERE t.tenant_id = :tenant AND t.at < :end AND {_OURS}
      AND (t.at, t.payment_id, t.account_id, t.kind, t.id) > (:at, :payment, :account, :kind, :id)
    ORDER BY t.at, t.payment_id, t.account_id, t.kind, t.id LIMIT :limit""",
    MovementView,
)
