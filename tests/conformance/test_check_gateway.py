"""tillwatch check-gateway, against stubs that keep their word and stubs that do not."""

import json

from tests.conformance.cases import EACH_GATEWAY, across
from tests.support.shop import Shop


def check(shop, *options, method=True, account="main"):
    fields = shop.gateway.saved_method().items() if method else ()
    options = (*options, *(f"--method={name}={value}" for name, value in fields))
    return shop.service.cli("check-gateway", account, "--tenant", shop.id, *options)


def having(verdict, done):
    return {(each["operation"], each["guarantee"]) for each in json.loads(done.stdout) if each["verdict"] == verdict}


@across(EACH_GATEWAY)
def test_all_that_is_relied_on_holds_at_each_stub(till):
    till.gateway.auto_deliver = True
    abilities = till.case.spec.abilities
    given = ("--payment", till.gateway.pay(1000)) if abilities["charge"].why_unsafe else ()

    done = check(till, "--json", *given)

    assert done.returncode == 0, done.stdout + done.stderr
    relied_on = {(each["operation"], each["guarantee"]) for each in json.loads(done.stdout) if each["relied_on"]}
    cannot_be_tried = {("void", "G5"), *((kind, "G3") for kind in abilities)}
    assert relied_on - having("held", done) <= cannot_be_tried <= having("not tried", done) | {("void", "G5")}, (
        done.stdout
    )
    assert {kind for kind, _ in relied_on} == {kind for kind in abilities if not abilities[kind].why_unsafe}


def test_a_gateway_that_ignores_keys_is_found_out(shop):
    shop.gateway.keys.claim = lambda *_: None

    done = check(shop, "--json")

    assert done.returncode == 1
    broken = {("refund", "G1"), ("refund", "G4"), ("refund", "G5"), ("charge", "G1"), ("capture", "G4")}
    assert broken <= having("did not hold", done)


def test_a_gateway_that_shows_no_tags_is_found_out(service, sandbox):
    done = check(Shop(service, sandbox.merchant("cardcom", "no_lookup")), "--json", "--wait", 0)

    assert done.returncode == 1
    assert {("charge", "G2"), ("capture", "G2")} <= having("did not hold", done)


def test_with_no_test_card_nothing_moves_and_the_table_says_why(shop):
    done = check(shop, method=False)

    assert (done.returncode, done.stdout.count("not tried"), shop.gateway.books()) == (0, 24, [])
    assert "saved test method" in done.stdout


def test_a_live_account_is_refused_before_any_call(shop):
    live = {"mode": "live", "credentials": {"api_key": shop.gateway.accept("sk_live_1")}}
    shop.ok("PUT", "/accounts/live", shop.gateway.account() | live)

    done = check(shop, account="live")

    assert (done.returncode, "live_account" in done.stderr, shop.gateway.requests) == (1, True, [])
