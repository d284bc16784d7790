"""A baseline is kept as an event, among the notifications that are folded with it."""

from datetime import datetime

from msgspec import Struct

from store.database import Statement


class Baseline(Struct, frozen=True, kw_only=True):
    currency: str
    amount: int
    held: int
    captured: int
    refunded: int
    at: datetime | None = None


class BaselineRow(Struct):
    tenant_id: str
    account_id: str
    payment_id: str
    baseline: Baseline


of_payments = Statement(
    """
    SELECT e.* FROM json_array_elements(CAST(:payments AS json)) AS k, LATERAL (
        SELECT tenant_id, account_id, subject AS payment_id, facts -> 'baseline' AS baseline FROM events
        WHERE (tenant_id, account_id, id) = (:tenant, k ->> 0, concat('baseline/', k ->> 1)) OFFSET 0) AS e""",
    BaselineRow,
)

# No gateway's id has a slash, so no notification can take a baseline's place. The last of a batch wins.
save = Statement(
    """
    INSERT INTO events (tenant_id, account_id, id, type, subject, facts)
    SELECT DISTINCT ON (1, 2, 3) r ->> 'tenant_id', r ->> 'account_id', concat('baseline/', r ->> 'payment_id'),
           'baseline', r ->> 'payment_id', json_build_object('baseline', r -> 'baseline')
    FROM json_array_elements(CAST(:rows AS json)) WITH ORDINALITY AS given(r, place) ORDER BY 1, 2, 3, place DESC
    ON CONFLICT (tenant_id, account_id, id) DO UPDATE SET facts = excluded.facts""",
    object,
)
