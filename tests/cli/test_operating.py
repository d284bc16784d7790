import getpass

from tests.support.waiting import until


def test_an_order_is_registered_given_a_payment_and_synced(cli, shop):
    payment = shop.gateway.pay(1500, "JPY")
    assert cli.json("orders register INV/7 --amount 1500 --currency jpy")["status"] == "open"

    cli.text(f"orders attach INV/7 --account main --payment {payment}")

    assert cli.json("orders sync INV/7")["status"] == "paid"
    assert payment in cli.text("orders show INV/7")
    assert cli.text("orders list --status paid").splitlines()[1].split()[:4] == ["INV/7", "paid", "1,500", "JPY"]
    assert cli.failure("orders show INV/8")[0] == 1


def test_a_sync_that_is_not_done_in_time_exits_75(cli, shop):
    order, payment = shop.paid_order()
    shop.gateway.faults.answer("read", 503, times=None, payment=payment)

    assert cli.run(f"orders sync {order} --wait 1").exit_code == 75
    shop.gateway.faults.clear()


def test_a_flag_is_dismissed_under_the_users_name(cli, shop):
    order, _ = shop.paid_order()
    assert cli.json(f"orders cancel {order}")["attention"] == ["paid_after_cancel"]
    assert "paid_after_cancel" in cli.text("orders list --attention")

    assert cli.json(f"orders dismiss {order} --flag paid_after_cancel --reason shipped")["attention"] == []

    last = cli.json(f"audit --order {order}")["items"][-1]
    assert (last["actor"], last["reason"]) == (f"cli:{getpass.getuser()}", "shipped")
    assert shop.gateway.events[-1].id in cli.text(f"events list --order {order} --outcome applied")


def test_a_list_says_how_to_go_on(cli, shop):
    older, newer = shop.register(), shop.register()

    first = cli.run("orders list --limit 1")
    second = cli.run("orders list --limit 1", *first.stderr.split()[-2:])

    assert newer in first.stdout and older not in first.stdout
    assert older in second.stdout and second.stderr == ""


def test_users_text_is_never_markup_or_an_escape(cli, shop):
    order = shop.register(order="[bold]x[/oops]:smile:")

    cli.text("orders cancel", order, "--reason", "\x1b]0;title\x07\x9b2J\nforged")

    trail = cli.text("audit")
    assert order in trail
    assert r"\x1b]0;title\x07\x9b2J\nforged" in trail
    assert cli.text("audit --json").isascii()


def test_a_tenant_is_paused_and_one_intent_forced_past_it(cli, shop):
    (forced, _), (canceled, _), (resumed, _) = (shop.paid_order(amount) for amount in (100, 200, 300))
    assert "incident" in cli.text("intents pause --all --kind refund --reason incident")
    for order in (forced, canceled, resumed):
        shop.ask(order, "r", "refund")
    assert cli.text("intents list --state scheduled").count("scheduled, paused") == 3

    cli.text(f"intents force --order {forced} --key r --reason urgent")
    shop.until_intent(forced, "r", state="succeeded")
    assert shop.gateway.moved("refund") == [100]
    assert cli.json(f"intents cancel --order {canceled} --key r --reason mistake")["state"] == "canceled"
    assert cli.json("intents resume --all --reason over") == {"count": 1, "pauses": []}

    shop.until_intent(resumed, "r", state="succeeded")
    assert shop.gateway.moved("refund") == [100, 300]
    assert "accepted" in cli.text(f"intents show --order {resumed} --key r")


def test_an_intent_is_resolved_by_a_person(cli, shop):
    order, _ = shop.paid_order()
    shop.ask(order, "r", "refund", sent_by="application")

    cli.text(f"intents resolve --order {order} --key r --outcome failed --reason 'never sent'")

    assert shop.intent(order, "r")["state"] == "failed"


def test_the_shadow_report_shows_what_the_old_system_did(cli, shop):
    order, payment = shop.paid_order(1000)
    shop.configure(shadow=True)
    shop.ask(order, "r", "refund", amount=400)
    shop.gateway.refund(payment, 250)
    shop.gateway.deliver_new()

    until(lambda: shop.order(order)["refunded"])

    report = cli.text("intents shadow --differences")
    assert "4.00 USD" in report and "2.50 USD" in report
