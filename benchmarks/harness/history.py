"""An installation with a month of history, which SQL writes. `t0` is its largest tenant."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.stub import Stub
from operations.paging import cursor_of
from store import activity
from store.database import Database

_REFUNDS = 500
_ADD_REFUNDS = """
    UPDATE payments SET snapshot = CAST(snapshot AS jsonb) || jsonb_build_object('refunds', CAST(%s AS jsonb))
    WHERE (tenant_id, order_id) = ('t0', %s)"""


async def write(run: Run, service: Tillwatch, stub: Stub, tenants: int, orders: int) -> None:
    numbers = range(tenants)
    await service.client.send_all((service.admin_request("POST", "/v1/tenants", {"id": f"t{n}"}) for n in numbers), 4)
    accounts = (service.admin_request("PUT", f"/v1/tenants/t{n}/accounts/stripe", stub.account(n)) for n in numbers)
    await service.client.send_all(accounts, 4)
    await service.client.json(service.admin_request("PUT", "/v1/tenants/t0/subscriptions/shop", {"url": stub.url}))
    for name, value in (("orders", orders), ("tenants", tenants)):
        await run.scalar("SELECT set_config(%s, %s, false)", f"benchmark.{name}", str(value))
    await run.database.execute(await asyncio.to_thread(Path(__file__).with_suffix(".sql").read_bytes))
    await run.expect_count(orders, "SELECT count(*) FROM orders")
    await run.database.execute("VACUUM")
    database = Database(run.database_url)
    counted = "SELECT sum(seq) FROM activity_cursors"
    before = None
    while before != (before := await run.scalar(counted)):
        await database.run(activity.fold_events)
        await database.run(activity.fold_audit)
    await database.engine.dispose()


async def landmarks(run: Run) -> dict[str, str]:
    """Ids, times and cursors in the history of `t0`, for a tour to name."""

    async def find(column: str, rows: str, *parameters: object) -> str:
        return str(await run.scalar(f"SELECT {column} FROM {rows} AND tenant_id = 't0' LIMIT 1", *parameters))

    order = await find("order_id", "intents WHERE state = 'pending' AND NOT needs_review")
    payment = await find("id", "payments WHERE order_id = %s", order)
    refunded = await find("id", "orders WHERE status = 'paid' AND attention = '{}' AND amount > 1000")
    now = datetime.now(UTC)
    refunds = [{"id": f"re_{n:024}", "amount": 1, "state": "succeeded", "at": now.isoformat()} for n in range(_REFUNDS)]
    await run.database.execute(_ADD_REFUNDS, [json.dumps(refunds), refunded])
    long_ago = now - timedelta(days=20)
    return {
        "order": order,
        "payment": payment,
        "event": await find("id", "events WHERE subject = %s", payment),
        "refunded": refunded,
        "overpaid": await find("id", "orders WHERE attention <> '{}' AND attention = '{overpaid}'"),
        "deep_order": cursor_of([long_ago, ""]),
        "deep_event": cursor_of(int(await find("seq", "events WHERE received_at > %s", long_ago))),
        "deep_audit": cursor_of(int(await find("seq", "audit WHERE at > %s AND version > 0", long_ago))),
        "from": f"{long_ago:%FT%TZ}",
        "to": f"{long_ago + timedelta(hours=1):%FT%TZ}",
        "lately": f"{now - timedelta(minutes=5):%FT%TZ}",
    }
