import pytest
from msgspec.structs import replace

from ledger.accepting import Request, check_repeat
from ledger.errors import Refusal
from ledger.intents import is_tag, tag_and_key
from tests.ledger.builders import BLIND, CURRENT, START, advance, ask, dossier_of, held, move, paid, show, shown

PART = {"final": False}
WHOLE_ONLY = {"ability": replace(CURRENT, partial=False)}
KEYLESS = {"ability": replace(CURRENT, key_length=None)}
SEVERAL = held(multi_capture=True)


def outcome(dossier, kind, amount=None, more=None):
    """The amount accepted, or the code of the refusal."""
    try:
        return ask(dossier, kind, amount, **(more or {})).amount
    except Refusal as refusal:
        return refusal.code


@pytest.mark.parametrize(
    ("snapshots", "requests", "outcomes"),
    [
        ([paid()], [("refund", 60), ("refund", 60), ("refund",)], [60, "exceeds_refundable", 40]),
        ([paid()], [("refund",), ("refund",)], [100, "exceeds_refundable"]),
        ([paid()], [("refund", 0), ("refund", -5)], ["invalid_request"] * 2),
        ([paid(refunds=(move("re", 30, "pending"), move("no", 50, "failed")))], [("refund",)], [70]),
        ([paid(disputes=(move("dp", 100, "open"),))], [("refund", 1)], ["exceeds_refundable"]),
        ([shown("captured", captures=(move("cap", 60),))], [("refund",)], [60]),
        ([held()], [("refund", 1)], ["exceeds_refundable"]),
        ([paid()], [("refund", 1, WHOLE_ONLY)], ["partial_not_supported"]),
        ([paid()], [("refund", 1, {"currency": "EUR"})], ["currency_mismatch"]),
        ([paid()], [("refund", 1, {"payment": "elsewhere"})], ["payment_not_of_order"]),
        ([paid()], [("refund", 1, {"retry_until": START})], ["invalid_request"]),
        ([paid()], [("refund", 1, KEYLESS)], ["operation_not_safe"]),
        ([paid()], [("refund", 1, {"ability": replace(BLIND, key_retention=None)})], ["operation_not_safe"]),
        ([paid()], [("refund", 60, KEYLESS | {"sent_by": "application"}), ("refund",)], [60, 40]),
        ([paid()], [("refund", 100, {"shadow": True}), ("refund",)], [100, 100]),
        ([paid(), paid(40)], [("refund",), ("refund", None, {"payment": "pay1"})], ["payment_ambiguous", 40]),
        ([shown("failed"), paid()], [("refund",)], [100]),
        ([], [("refund",)], ["no_payment"]),
        ([None], [("refund", 1), ("charge",)], ["payment_not_read", "payment_in_progress"]),
        ([shown("unknown")], [("void",)], ["unknown_status"]),
        (
            [held()],
            [("capture", 101), ("capture", 60), ("capture",)],
            ["exceeds_authorized", 60, "capture_in_progress"],
        ),
        ([held()], [("capture", 60, PART)], ["single_capture_only"]),
        ([SEVERAL], [("capture", 60, PART), ("capture", 60), ("capture",)], [60, "exceeds_authorized", 40]),
        ([SEVERAL], [("capture", 60, PART), ("void",)], [60, "capture_in_progress"]),
        ([held()], [("void", 30), ("void",), ("capture",)], ["partial_not_supported", 100, "void_in_progress"]),
        ([paid()], [("capture",), ("void",)], ["already_captured"] * 2),
        ([shown("voided")], [("capture",)], ["already_voided"]),
        ([shown("open")], [("capture",)], ["not_authorized"]),
        ([], [("charge", 101), ("charge",), ("charge", 1)], ["exceeds_order_amount", 100, "payment_in_progress"]),
        ([held(30), paid(30)], [("charge", 41), ("charge",)], ["payment_in_progress", 40]),
        ([shown("processing")], [("charge", 1)], ["payment_in_progress"]),
        ([shown("failed")], [("charge",)], [100]),
    ],
)
def test_guards_keep_requests_within_the_orders_money(snapshots, requests, outcomes):
    dossier = dossier_of(*snapshots)
    assert [outcome(dossier, *each) for each in requests] == outcomes


def test_a_canceled_order_can_only_be_undone():
    dossier = dossier_of(held(), status="canceled")
    assert [outcome(dossier, kind) for kind in ("charge", "capture", "void")] == ["order_canceled"] * 2 + [100]


def test_a_mismatched_payment_can_only_be_undone():
    dossier = dossier_of()
    show(dossier, held(60), problem="amount_mismatch")
    assert [outcome(dossier, kind) for kind in ("capture", "void")] == ["amount_mismatch", 60]


def test_our_own_charge_blocks_another_even_if_it_does_not_count_toward_the_order():
    dossier = dossier_of()
    charge = ask(dossier, "charge")
    show(dossier, paid(tag=charge.tag), problem="mode_mismatch")
    assert advance(dossier, charge).state == "succeeded"
    assert outcome(dossier, "charge", 100) == "payment_in_progress"


@pytest.mark.parametrize(("amount", "result"), [(None, 40), (40, 40), (50, "key_reused")])
def test_a_refund_that_the_database_lost_is_found_by_its_tag(amount, result):
    tag = ask(dossier_of(paid()), "refund", 40).tag
    restored = dossier_of(paid(refunds=(move("re", 40, tag=tag),)))
    assert outcome(restored, "refund", amount) == result
    assert all(each.state == "succeeded" for each in restored.intents.values())


@pytest.mark.parametrize("change", [{}, {"amount": 100}, {"payment": "pay"}, {"currency": "USD"}, {"max_attempts": 2}])
def test_a_repeat_may_spell_out_what_was_filled_in(change):
    assert check_repeat(ask(dossier_of(held()), "capture"), Request(kind="capture", **change)) is None


@pytest.mark.parametrize(
    "change", [{"kind": "void"}, {"amount": 99}, PART, {"payment": "x"}, {"sent_by": "application"}]
)
def test_a_key_names_only_one_request(change):
    with pytest.raises(Refusal, match=f"another {next(iter(change))}"):
        check_repeat(ask(dossier_of(held()), "capture"), Request(**{"kind": "capture"} | change))


@pytest.mark.parametrize("key_length", [25, 36, 255])
def test_keys_fit_the_gateway_and_differ_in_every_part(key_length):
    names = ["abcd", "xbcd", "axcd", "abxd", "abcx", ("a", "b", "cd", "e"), ("a", "b", "c", "de")]
    tags, keys = zip(*(tag_and_key(*each, replace(CURRENT, key_length=key_length)) for each in names), strict=True)
    assert len(set(tags)) == len(set(keys)) == len(names)
    assert all(map(is_tag, tags)) and max(map(len, keys)) <= key_length
