"""Small values for the ledger's tests: one order for 100 US cents, and its payment "pay"."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from ledger import accepting, sending
from ledger.abilities import Ability
from ledger.orders import Dossier, Order
from ledger.payments import Payment
from ledger.snapshots import Movement, Snapshot
from ledger.timing import Timing

START = datetime(2027, 1, 1, tzinfo=UTC)
SECOND, MINUTE, HOUR, DAY = (timedelta(seconds=each) for each in (1, 60, 3600, 86400))
TIMING = Timing(lease=30 * SECOND, call_timeout=20 * SECOND, retry_base=5 * SECOND)
CURRENT = Ability(key_length=255, lookup="current", key_retention=DAY, replays=True)
LAGGING = replace(CURRENT, lookup="lagging")
BLIND = replace(CURRENT, lookup="none", tagged=False)
UNTAGGED = replace(CURRENT, tagged=False)


def move(id, amount, state="succeeded", **more):
    return Movement(id, amount, state, **more)


def shown(status, amount=100, currency="USD", **more):
    return Snapshot(status, status, amount, currency, **more)


def held(amount=100, **more):
    return shown("authorized", held=amount, **more)


def paid(amount=100, **more):
    return shown("captured", amount, captures=(move("cap", amount),), **more)


def payment(id, snapshot, **more):
    fields = {"order_id": "order", "mode": "test", "checked_at": START if snapshot else None} | more
    return Payment(tenant_id="shop", account_id="main", id=id, changed_at=START, snapshot=snapshot, **fields)


def dossier_of(*snapshots, **order):
    fields = {"amount": 100, "currency": "USD", "created_at": START, "updated_at": START} | order
    dossier = Dossier(Order(tenant_id="shop", id="order", reference="order", **fields))
    for index, snapshot in enumerate(snapshots):
        show(dossier, snapshot, f"pay{index or ''}")
    return dossier


def show(dossier, snapshot, id="pay", **more):
    dossier.payments["main", id] = payment(id, snapshot, **more)


def put(dossier, intent):
    dossier.intents[intent.key] = intent
    return intent


def ask(dossier, kind, amount=None, *, key=None, ability=CURRENT, shadow=False, now=START, **more):
    request = accepting.Request(kind=kind, amount=amount, **more)
    chosen = None if kind == "charge" else accepting.choose_payment(dossier, request)
    to = accepting.Destination(installation="here", account_id="main", identity="us", ability=ability, shadow=shadow)
    return put(dossier, accepting.accept(dossier, key or f"key{len(dossier.intents)}", request, chosen, to, now))


def advance(dossier, intent, now=START, ability=CURRENT, **more):
    fields = {"began": now, "conclusive": True, "identity": "us", "holds": ()} | more
    look = sending.Look(now=now, ability=ability, timing=TIMING, **fields)
    return put(dossier, sending.advance(intent, dossier, look))
