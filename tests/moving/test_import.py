from operations.importing import BATCH_ROWS
from tests.support.shop import order_path, refusal
from tests.support.waiting import until


def counts(report):
    return [report[name] for name in ("created", "updated", "unchanged", "refused")]


def stored(shop):
    tables = ("orders", "payments", "audit", "reads", "events")
    return [shop.service.sql(f"SELECT count(*) FROM {table} WHERE tenant_id = %s", shop.id) for table in tables]


def test_imported_orders_learn_their_money_from_the_gateway_and_a_second_run_changes_nothing(shop, load):
    attached = shop.gateway.pay(1999, "USD")
    shop.gateway.refund(attached, 500)
    shop.gateway.pay(500, "USD", reference="web-2")
    shop.gateway.deliver_new()
    shop.until_applied()
    text = f"\ufeffid,currency,amount,reference,payment,Note\r\n#1,USD,19.99,,{attached},x\r\n#2,USD,5,web-2,,\r\n"

    first = load(shop, text)

    assert (counts(first), first["exit"], first["ignored_columns"]) == ([2, 0, 0, 0], 0, ["note"])
    before = [shop.until_order("#1", captured=1999, refunded=500), shop.until_order("#2", status="paid")]
    assert counts(load(shop, text)) == [0, 0, 2, 0]
    assert [shop.order(name)["version"] for name in ("#1", "#2")] == [each["version"] for each in before]


def test_a_dry_run_finds_the_conflicts_of_the_real_run_across_batches_and_writes_nothing(shop, load):
    shop.register(1000, order="live")
    payment = shop.gateway.pay(100, "USD")
    early = ["a,USD,1,ref-a,", f"b,USD,1,,{payment}", "a,USD,2,ref-a,", "live,USD,11,,", "bad,USD,1.234,,"]
    late = ["a,EUR,1,,", "c,USD,1,ref-a,", f"d,USD,1,,{payment}", f"b,USD,1,,{payment}", "a,USD,1,,pi_more"]
    filler = [f"n{number},USD,1,," for number in range(BATCH_ROWS)]
    text = "\n".join(["id,currency,amount,reference,payment", *early, *filler, *late])
    before = stored(shop)

    dry = load(shop, text, "--dry-run")
    assert stored(shop) == before
    real = load(shop, text)

    assert dry | {"dry_run": False} == real
    assert (counts(real), real["exit"]) == ([BATCH_ROWS + 2, 1, 1, 6], 1)
    assert [(each["line"], each["code"]) for each in real["errors"]] == [
        (4, "order_differs"),
        (5, "order_differs"),
        (6, "invalid_row"),
        (BATCH_ROWS + 7, "order_differs"),
        (BATCH_ROWS + 8, "reference_taken"),
        (BATCH_ROWS + 9, "payment_of_another_order"),
    ]
    assert [shop.order(name)["amount"] for name in ("a", "live")] == [100, 1000]


def test_another_encoding_is_named_not_guessed(shop, load):
    content = "id;currency;amount\nMüller-1;EUR;1.234\n".encode("cp1252")

    refused = load(shop, content)
    assert (refused["exit"], refused["complete"], "--encoding" in refused["stderr"]) == (1, False, True)

    assert load(shop, content, "--encoding", "cp1252", "--decimal-mark", ",")["exit"] == 0
    assert shop.order("Müller-1")["amount"] == 123400


def test_orders_can_be_piped_in(shop):
    line = '{"id": "a", "currency": "USD", "amount": 19.99}\n'
    done = shop.service.cli("orders", "import", "-", "--tenant", shop.id, stdin=line)
    assert (done.stdout, shop.order("a")["amount"]) == ("1 created, 0 updated, 0 unchanged, 0 refused.\n", 1999)


def test_an_imported_baseline_can_be_refunded_up_to_what_is_left(new_shop, load):
    shop = new_shop("adyen")
    payment = shop.gateway.pay(1000, "EUR")
    shop.gateway.refund(payment, 300)
    head = "id,currency,amount,payment,captured,refunded,paid_at\n"
    row = f"old,EUR,10,{payment},10,3,2026-03-05\n"

    report = load(shop, head + row + row + row.replace(",3,", ",4,"))

    assert (counts(report), report["errors"][0]["code"]) == ([1, 0, 1, 1], "baseline_differs")
    shop.until_order("old", status="partially_refunded", captured=1000, refunded=300, attention=[])
    assert counts(load(shop, head + row)) == [0, 0, 1, 0]
    [audited] = [each for each in shop.items("/audit", order="old") if each["action"] == "payment.baselined"]
    assert (audited["actor"][:4], audited["detail"]["refunded"]) == ("cli:", 300)
    march = shop.items("/movements", **{"from": "2026-03-01", "to": "2026-04-01"})
    assert [(each["kind"], each["amount"]) for each in march] == [("capture", 1000), ("refund", 300)]
    assert shop.ask("old", "too-much", "refund", amount=701).status_code == 409
    assert shop.ask("old", "rest", "refund", amount=700).status_code == 201
    until(lambda: shop.gateway.moved("refund", payment) == [700])


def test_an_operator_sets_and_corrects_a_baseline_only_where_the_gateway_cannot_be_read(new_shop):
    shop, readable = new_shop("adyen"), new_shop()
    path = order_path(shop.register(1000, "EUR", "old")) + "/baseline"
    readable.register(1000, "EUR", "old")
    body = {"account": "main", "id": "PSP1", "captured": 1000, "reason": "from the settlement report"}

    assert refusal(shop.with_key("app").put(path, body)) == (403, "forbidden")
    assert refusal(readable.put(path, body)) == (409, "gateway_is_readable")
    assert refusal(shop.put(path, body | {"held": 1})) == (422, "invalid_baseline")
    assert shop.order("old")["payments"] == []

    shop.with_key("operator").ok("PUT", path, body)
    shop.until_order("old", status="paid")
    for _ in range(2):
        shop.ok("PUT", path, body | {"captured": 0, "held": 1000, "reason": "a typo"})
    shop.until_order("old", status="authorized", captured=0)
    audited = [each["reason"] for each in shop.items("/audit", order="old") if each["action"] == "payment.baselined"]
    assert audited == ["from the settlement report", "a typo"]
    assert shop.items("/movements") == []
