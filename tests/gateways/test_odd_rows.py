"""A row that we cannot read, in a list of many payments, stops the work on no other payment."""

from datetime import UTC, datetime

import pytest

from gateways.cardcom import CardCom
from gateways.contract import Fault
from gateways.mollie import Mollie
from gateways.square import Square
from gateways.stripe import Stripe
from tests.gateways.support import CannedLine, Rig

PAGES = {
    Stripe: lambda odd, tag: {"data": [odd, {"id": "ours", "metadata": {"tillwatch": tag}}]},
    Square: lambda odd, tag: {"payments": [odd, {"id": "ours", "note": tag}]},
    Mollie: lambda odd, tag: {"_embedded": {"payments": [odd, {"id": "ours", "metadata": {"tillwatch": tag}}]}},
}


@pytest.mark.parametrize("client", PAGES)
def test_a_charge_is_found_beside_an_odd_payment(sandbox, client):
    rig = Rig(client, sandbox.merchant(client.spec.name))
    intent = rig.intent("charge", None, 500, method=rig.merchant.saved_method())
    line = CannedLine((200, PAGES[client]({"id": "odd", "amount": [], "amount_money": []}, intent.tag)))

    assert rig.run(lambda line: rig.client.find_charge(line, intent), line) == "ours"


def test_stripes_events_go_on_after_a_page_that_ends_with_an_odd_one(sandbox):
    rig = Rig(Stripe, sandbox.merchant("stripe"))
    line = CannedLine((200, {"has_more": True, "data": [{"id": "evt_1", "type": "odd", "data": {"object": []}}]}))

    page = rig.run(lambda line: rig.client.list_events(line, datetime.now(UTC), None), line)

    assert (page.events, page.cursor) == ([], "evt_1")


def read_beside(sandbox, odd):
    deal = {"InternalDealNumber": 5, "DealDate": "2027-01-01T00:00:00"}
    own = {"ResponseCode": 0, "TranzactionId": 5, "Amount": 1, "CoinId": 1, "DealType": "Debit"}
    rows = [own | {"Uid": "ours", "ApprovalNumber": "0077"}, {"TranzactionId": 6, "Last4CardDigits": "", **odd}]
    return Rig(CardCom, sandbox.merchant("cardcom")).read("5", CannedLine((200, [deal]), (200, {"Tranzactions": rows})))


@pytest.mark.parametrize("odd", [{}, {"Uid": "theirs", "ApprovalNumber": "78"}])
def test_a_cardcom_payment_is_read_beside_an_odd_transaction(sandbox, odd):
    assert read_beside(sandbox, odd).captured == 100


@pytest.mark.parametrize("odd", [{"Uid": "ours"}, {"ApprovalNumber": "77"}, {"Uid": []}])
def test_an_odd_cardcom_transaction_that_may_be_the_payments_own_is_never_left_out(sandbox, odd):
    with pytest.raises(Fault, match="unexpected shape"):
        read_beside(sandbox, odd)
