import csv
import io
import json
import re

import psycopg
import pytest

from operations.movements import as_text
from store import movements
from store.database import SESSION_SETTINGS
from tests.support.shop import Shop, refusal


def sheet(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def seed(shop, count, start, step):
    """Payments with one capture each, `step` apart."""
    shop.service.sql(
        """
        INSERT INTO payments (tenant_id, account_id, id, closed, changed_at, snapshot)
        SELECT %s, 'main', 'p' || n, false, now(), json_build_object('currency', 'KWD', 'captures', json_build_array(
            json_build_object('id', 'c' || n, 'amount', n, 'state', 'succeeded',
                              'at', %s::timestamptz + (n - 1) * %s::interval)))
        FROM generate_series(1, %s) AS n""",
        *(shop.id, start, step, count),
    )


def test_movements_are_the_gateways_books_with_intent_keys_and_marks(shop, new_shop):
    new_shop().paid_order()
    order, payment = shop.paid_order(1000, outcome="authorized")
    for key, kind, amount in (("ship", "capture", 1000), ("rma-1", "refund", 300)):
        shop.ask(order, key, kind, amount=amount)
        shop.until_intent(order, key, state="succeeded")
    shop.gateway.refund(payment, 200)
    shop.gateway.dispute(payment, 500)
    shop.gateway.pay(700, reference="nobody")
    shop.gateway.pay(800, reference=shop.register(900))
    charged = shop.register(600)
    shop.ask(charged, "renewal", "charge", amount=600, method=shop.gateway.saved_method())
    shop.until_intent(charged, "renewal", state="succeeded")
    shop.gateway.deliver_new()
    shop.until_applied()

    listed = shop.with_key("read").items("/movements", limit=2)

    assert sorted((each["amount"], each["kind"], each["intent"], each["match"]) for each in listed) == [
        (200, "refund", None, "matched"),
        (300, "refund", "rma-1", "matched"),
        (500, "dispute", None, "matched"),
        (600, "capture", "renewal", "matched"),
        (700, "capture", None, "unmatched"),
        (800, "capture", None, "amount_mismatch"),
        (1000, "capture", "ship", "matched"),
    ]
    books = [each for each in shop.gateway.books() if each.kind != "charge" or each.final]
    assert sorted((each["payment"], each["amount"]) for each in listed) == sorted((e.payment, e.amount) for e in books)
    assert shop.intent(order, "rma-1")["gateway_id"] in [each["gateway_id"] for each in listed]

    shop.register(700, order="nobody")
    assert [each["order"] for each in shop.items("/movements") if each["amount"] == 700] == ["nobody"]


def test_a_refund_that_fails_late_is_listed_once_as_it_now_stands(shop):
    order, payment = shop.paid_order()
    refund = shop.gateway.refund(payment, 400, pending=True)
    shop.gateway.deliver_new()
    shop.until_order(order, refund_pending=400)
    shop.gateway.settle(refund, succeeded=False)
    shop.gateway.deliver_new()
    shop.until_order(order, refund_pending=0)
    assert [each["state"] for each in shop.items("/movements") if each["kind"] == "refund"] == ["failed"]


def test_periods_join_with_no_gap_or_overlap_in_the_merchants_time_zone(shop):
    seed(shop, 4, "2026-01-31 22:00Z", "1 hour")

    def amounts(start, end, **more):
        return [each["amount"] for each in shop.items("/movements", **{"from": start, "to": end}, limit=1, **more)]

    assert [amounts("2026-01-01", "2026-02-01"), amounts("2026-02-01", "2026-03-01")] == [[1, 2], [3, 4]]
    assert amounts("2026-01-01", "2026-02-01", timezone="Europe/Amsterdam") == [1]
    assert amounts("2026-02-01T00:00:00+01:00", "2026-02-01T01:00:00Z") == [2, 3]
    for bad in ({"from": "01/02/2026"}, {"from": "2026-02-01", "to": "2026-02-01"}, {"timezone": "../x"}):
        assert refusal(shop.get("/movements.csv", **bad)) == (422, "invalid_request")
    assert refusal(shop.get("/movements", cursor="junk")) == (422, "invalid_cursor")


def test_an_export_of_many_chunks_with_equal_times_has_each_movement_once(shop, tmp_path):
    seed(shop, 4500, "2026-01-15Z", "0")
    response = shop.get("/movements.csv")

    rows = sheet(response)

    assert sorted(int(row["amount_minor"]) for row in rows) == list(range(1, 4501))
    assert (rows[0]["amount"], rows[0]["at"]) == ("0.001", "2026-01-15T00:00:00+00:00")
    path = tmp_path / "january.csv"
    assert shop.service.cli("movements", "export", "--tenant", shop.id, "-o", path).returncode == 0
    assert path.read_bytes() == response.content
    assert shop.service.cli("movements", "export", "--tenant", "nobody", "-o", path).returncode == 1
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], response.content)


def test_a_page_reads_no_more_of_the_tenant_than_it_shows(shop):
    seed(shop, 3000, "2026-01-01Z", "1 minute")
    values = {"tenant": shop.id, "at": "2026-01-02Z", "end": "2027-01-01Z", "limit": 10}
    sql = str(
        movements.after.sql.bindparams(**dict.fromkeys(("payment", "account", "kind", "id"), ""), **values).compile(
            compile_kwargs={"literal_binds": True}
        )
    )

    with psycopg.connect(shop.service.database_url) as connection:
        for name, value in SESSION_SETTINGS.items():
            connection.execute("SELECT set_config(%s, %s, true)", (name, value))
        plan = json.dumps(connection.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}").fetchone())

    seen = re.findall(r'"(?:Actual Rows|Actual Loops|Rows Removed by Filter)": (\d+)', plan)
    assert max(map(int, seen)) == 10


def test_merchants_text_stays_text_in_the_export(shop):
    name = '=HYPERLINK("x"),é'
    shop.gateway.pay(1000, reference=shop.register(order=name))
    shop.gateway.deliver_new()
    shop.until_order(name, status="paid")

    [safe], [exact] = sheet(shop.get("/movements.csv")), sheet(shop.get("/movements.csv", verbatim=True))

    assert (safe["order"], safe["reference"], exact["order"]) == (f"'{name}", f"'{name}", name)
    assert (safe["amount"], safe["amount_minor"]) == ("10.00", "1000")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "007", "8535296650153317", "12E3", "2027-01", "'a"])
def test_what_a_spreadsheet_would_run_or_rewrite_is_marked_as_text(text):
    assert as_text(text) == f"'{text}"


def test_plain_text_is_left_alone_but_a_formula_after_a_semicolon_is_not():
    plain = ["#1001", "1001", "INV/2027/7", "order-1", "a;b"]
    assert [as_text(text) for text in [*plain, "a;=1"]] == [*plain, "a;'=1"]


def test_a_formula_on_a_second_line_is_marked_too():
    assert as_text("a\n=1") == "a\n'=1"


def test_shops_that_share_a_gateway_account_do_not_list_each_others_money(new_shop):
    north = new_shop(reference_prefix="north-")
    south = Shop(north.service, north.gateway, reference_prefix="south-")
    north.register(100, order="1")
    for amount, reference in ((100, "north-1"), (200, "north-2"), (300, "south-1"), (400, None)):
        north.gateway.pay(amount, reference=reference)
    for shop in (north, south):
        url = shop.ok("GET", "/accounts/main")["webhook_url"]
        assert {shop.gateway.deliver(event, url) for event in shop.gateway.events} == {200}
        shop.until_applied()

    listed = [sorted(each["amount"] for each in shop.items("/movements", limit=1)) for shop in (north, south)]

    assert listed == [[100, 200, 400], [300, 400]]
