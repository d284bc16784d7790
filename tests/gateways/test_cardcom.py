import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gateways import cardcom
from gateways.cardcom import CardCom
from gateways.contract import Fault
from ledger.snapshots import Alias
from runtime.http import NoAnswer, NotSent
from sandbox import Refusal
from tests.gateways.support import CannedLine, Rig
from verify.cardcom import parse

PAGE = "0a1b2c3d-0000-4000-8000-00000000abcd"
DEAL = {"InternalDealNumber": 7, "DealDate": "2027-01-01T10:00:00"}
ROW = {"TranzactionId": 7, "ResponseCode": 0, "Amount": 10, "CoinId": 1, "DealType": "Debit", "Uid": "u"}


@pytest.fixture
def m(stub):
    return stub.merchant("cardcom")


@pytest.fixture
def rig(m):
    return Rig(CardCom, m)


def read_rows(rig, *changes):
    return rig.read("7", CannedLine((200, [DEAL]), (200, {"Tranzactions": [ROW | each for each in changes]})))


def fault_of(work):
    with pytest.raises(Fault) as caught:
        work()
    return caught.value.kind


def call(m, path, **request):
    login = {"TerminalNumber": int(m.account_id), "ApiName": m.api_key}
    return requests.post(f"{m.base_url}/api/v11/Transactions/{path}", json=login | request, timeout=10).json()


def test_a_delivery_only_asks_for_a_read_and_keeps_nothing_personal(m, rig):
    pid = m.pay(1999, "ILS", "#1")
    assert b"CardOwnerIdentityNumber" in m.request_for(m.events[0])[1]
    (event,) = rig.receive(m.events[0])
    assert (event.id, event.claim, json.loads(event.body)) == (None, None, {"LowProfileId": m.page_of(pid)})
    assert not rig.client.signs_webhooks
    assert rig.read(event.subject) == Alias(pid, "#1")


@pytest.mark.parametrize(
    "body", [b"", b"Token=secret", b"[1]", b'{"LowProfileId": ["secret"]}', b'{"LowProfileId": "a"}', b"[" * 5000]
)
def test_an_odd_body_is_not_kept(body):
    event = parse(body, 1)
    assert (event.subject, event.ignored, event.body) == (None, "unreadable", b"{}")


def test_another_terminals_delivery_is_ignored():
    body = json.dumps({"LowProfileId": PAGE.upper(), "TerminalNumber": 2}).encode()
    assert (parse(body, 1).ignored, parse(body, 2).subject) == ("other_merchant", PAGE)


def test_a_page_leads_to_a_payment_only_once_money_is_taken(m, rig):
    pid = m.pay(500, "ILS", "#1", outcome="failed")
    assert rig.read(m.page_of(pid)) == Alias(None, "#1", final=False)
    assert rig.read(pid).status == "unknown"
    m.advance(pid, "captured")
    assert rig.read(m.page_of(pid)).payment_id == pid
    assert rig.read(PAGE) == Alias(None, final=False)
    card_check = {
        "ResponseCode": 0,
        "Operation": "CreateTokenOnly",
        "TranzactionInfo": {"ResponseCode": 700, "TranzactionId": 7},
    }
    assert rig.read(PAGE, CannedLine((200, card_check))) == Alias(None)


def test_refunds_are_found_across_days_and_pages(m, rig, monkeypatch):
    monkeypatch.setattr(cardcom, "_PAGE_SIZE", 10)
    m.move_clock(-9 * 86400)
    others = [m.pay(1000, "ILS") for _ in range(12)]
    pid = m.pay(1000, "ILS")
    m.move_clock(9 * 86400)
    m.refund(others[0], 1)
    refunds = [m.refund(pid, 100), m.refund(pid, 250)]
    snapshot = rig.read(pid)
    assert (snapshot.status, snapshot.refundable, [each.id for each in snapshot.refunds]) == ("captured", 650, refunds)
    assert fault_of(lambda: rig.read(refunds[0])) == "unreadable"
    monkeypatch.setattr(cardcom, "_PAGES_MAX", 1)
    assert fault_of(lambda: rig.read(pid)) == "unreadable"


def test_the_applications_refund_is_known_by_its_tag(m, rig):
    pid = m.pay(1000, "ILS")
    intent = rig.intent("refund", pid, 250, "ILS")
    assert rig.client.spec.abilities["refund"].why_unsafe
    with pytest.raises(ValueError, match="only the application"):
        rig.client.prepare(intent, None, "order")
    request = {"TransactionId": int(pid), "PartialSum": 2.5, "CustomFields": [{"Id": 25, "Value": intent.tag}]}
    made = call(m, "RefundByTransactionId", ApiPassword=m.password, **request)["NewTranzactionId"]
    assert [(each.id, each.amount, each.tag) for each in rig.read(pid).refunds] == [(str(made), 250, intent.tag)]


def test_a_capture_spends_its_holds_approval_once(m, rig):
    pid, other = m.pay(1000, "ILS", outcome="authorized"), m.pay(1000, "ILS", outcome="authorized")
    intent = rig.intent("capture", pid, 600, "ILS")
    m.faults.lose_answer("capture")
    with pytest.raises(NoAnswer):
        rig.send(intent)
    made = rig.send(intent).gateway_id
    m.refund(pid, 100)
    snapshot = rig.read(pid)
    assert [(each.id, each.amount, each.tag) for each in snapshot.captures] == [(made, 600, intent.tag)]
    assert (snapshot.held, snapshot.refundable, m.moved("capture"), m.moved("charge")) == (0, 500, [600], [])
    assert (rig.read(made), rig.read(other).held) == (Alias(pid), 1000)
    assert json.loads(m.calls("capture")[0].body)["Token"] not in repr((snapshot, rig.client.prepare(intent, None, "")))
    m.void(other)
    assert rig.read(other).status == "voided"


def test_a_capture_is_never_sent_without_an_approval(m, rig):
    line = CannedLine((200, [DEAL | {"CardToken": "t", "Tokef30": "1230", "ApprovalNumber71": "0000000"}]))
    assert rig.send(rig.intent("capture", "7", 1), line=line).code == "not_capturable"
    assert len(line.urls) == 1
    m.faults.drop_request("read", times=None)
    with pytest.raises(NotSent):
        rig.send(rig.intent("capture", m.pay(5, outcome="authorized"), 5))
    assert not m.calls("capture")


@pytest.mark.parametrize(
    ("currency", "amount", "wire"),
    [
        ("ILS", 1999, b'19.99,"ISOCoinId":1,'),
        ("USD", 7, b'0.07,"ISOCoinId":2,'),
        ("JPY", 9899, b'9899,"ISOCoinId":392'),
    ],
)
def test_a_lost_charge_is_found_by_its_key(m, rig, currency, amount, wire):
    intent = rig.intent("charge", None, amount, currency, method=m.saved_method())
    assert rig.find_charge(intent) is None
    m.faults.lose_answer("charge")
    with pytest.raises(NoAnswer):
        rig.send(intent)
    pid = rig.find_charge(intent)
    snapshot = rig.read(pid)
    assert (snapshot.captured, snapshot.currency, snapshot.tag, snapshot.reference) == (
        amount,
        currency,
        intent.tag,
        "order",
    )
    assert (rig.send(intent).gateway_id, m.moved("charge")) == (pid, [amount])
    assert b'"Amount":' + wire in m.calls("charge")[0].body


def test_a_decline_does_not_use_the_key_up(m, rig):
    intent = rig.intent("charge", None, 500, final=False, method=m.saved_method())
    m.faults.decline("charge")
    assert rig.send(intent).code == "cardcom_4"
    assert rig.read(rig.send(intent, reference="x" * 51).gateway_id).held == 500


def test_the_stub_lets_concurrent_calls_with_one_key_both_charge(m):
    request = {"Amount": 5, "Token": m.saved_method()["token"], "CardExpirationMMYY": "1230", "ExternalUniqTranId": "k"}
    gate = m.faults.hold("charge")
    with ThreadPoolExecutor() as pool:
        pool.submit(call, m, "Transaction", **request)
        gate.wait()
        call(m, "Transaction", **request)
        gate.release()
    assert (call(m, "Transaction", **request)["ResponseCode"], m.moved("charge")) == (608, [500, 500])


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (200, {"ResponseCode": 701, "TranzactionId": 7}, "accepted"),
        (200, {"ResponseCode": 4, "TranzactionId": 7}, "unknown"),
        (400, {"ResponseCode": 9999}, "declined"),
        (200, {"ResponseCode": 9999}, "unknown"),
        (200, {"ResponseCode": 608}, "unknown"),
        (400, {"ResponseCode": 608}, "unknown"),
        (200, {"ResponseCode": 0}, "unknown"),
        (500, {"ResponseCode": 4}, "unknown"),
        (400, b"<html>", "unknown"),
        (200, {"ResponseCode": 603}, "unavailable"),
        (500, {"ResponseCode": 603}, "unknown"),
        (401, b"", "unavailable"),
        (429, b"", "busy"),
    ],
)
def test_only_a_clear_refusal_is_definite(m, rig, status, body, outcome):
    intent = rig.intent("charge", None, 1, method=m.saved_method())
    assert rig.send(intent, line=CannedLine((status, body))).outcome == outcome


def test_what_is_not_understood_is_never_paid(rig):
    assert read_rows(rig, {}, {"TranzactionId": 8, "Uid": None, "IsRefund": True}).refundable == 1000
    assert read_rows(rig, {}, {"TranzactionId": 8, "DealType": "Cancel", "Amount": -10}).refundable == 0
    for change in ({"DealType": "Information"}, {"ResponseCode": 700}, {"ResponseCode": 12345}):
        snapshot = read_rows(rig, change)
        assert (snapshot.status, snapshot.captured) == ("unknown", 0)
    for change in ({"Amount": 1.001}, {"Amount": "NaN"}, {"Amount": "1e999999"}, {"Amount": None}, {"CoinId": 5}):
        assert fault_of(lambda change=change: read_rows(rig, change)) == "unreadable"
    assert {fault_of(lambda: read_rows(rig)), fault_of(lambda: rig.read("7")), fault_of(lambda: rig.read("x"))} == {
        "not_found"
    }


def test_the_stub_can_lag_and_refuses_what_cardcom_lacks(m, rig):
    pid = m.pay(1000)
    m.faults.stale(pid)
    m.refund(pid, 100)
    assert [rig.read(pid).refundable for _ in range(2)] == [1000, 900]
    with pytest.raises(Refusal):
        m.dispute(pid)


def test_settings_are_checked(m, rig):
    rig.run(rig.client.check)
    wrong = Rig(CardCom, m, credentials=m.credentials() | {"api_password": "wrong"})
    assert fault_of(lambda: wrong.run(wrong.client.check)) == "credentials"
    for terminal in ("1000", "abc"):
        with pytest.raises(ValueError, match="terminal_number"):
            Rig(CardCom, m, mode="live", credentials=m.credentials() | {"terminal_number": terminal})
    with pytest.raises(ValueError, match="MMYY"):
        rig.client.prepare(rig.intent("charge", None, 1, method={"token": "t", "expiry": "12/30"}), None, "order")


def test_a_page_is_paid_only_under_an_operation_that_charges(rig):
    def read(operation, result):
        return rig.read(PAGE, CannedLine((200, {"ResponseCode": 0, "Operation": operation, "TranzactionInfo": result})))

    assert read("ChargeOnly", ROW) == Alias("7")
    assert read("CreateTokenOnly", ROW) == read("SuspendedDeal", ROW) == Alias(None)
    assert read("ChargeOnly", None) == Alias(None, final=False)
    assert fault_of(lambda: read("New", ROW)) == "unreadable"


def test_another_customers_debit_with_the_same_approval_captures_no_hold(rig):
    hold = {"ResponseCode": 701, "ApprovalNumber": "123"}
    snapshot = read_rows(rig, hold, {"TranzactionId": 8, "Uid": "other", "ApprovalNumber": "123"})
    assert (snapshot.status, snapshot.captured) == ("authorized", 0)
