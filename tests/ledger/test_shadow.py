import pytest

from ledger import sending
from ledger.shadow import compare
from tests.ledger.builders import START, TIMING, advance, ask, dossier_of, held, move, paid, show, shown


def refunded(*amounts):
    return paid(refunds=tuple(move(f"re{index}", amount) for index, amount in enumerate(amounts)))


@pytest.mark.parametrize(
    ("before", "kind", "amounts", "after", "findings"),
    [
        (paid(), "refund", [40], refunded(40), ["same"]),
        (paid(), "refund", [40], paid(), ["missing"]),
        (paid(), "refund", [40], paid(refunds=(move("re", 40, "failed"),)), ["missing"]),
        (paid(), "refund", [40], refunded(30), ["other_amount"]),
        (paid(), "refund", [40], refunded(40, 40), ["repeated"]),
        (paid(), "refund", [40, 40], refunded(40, 40), ["same", "same"]),
        (paid(), "refund", [40, 40], refunded(40), ["same", "missing"]),
        (paid(), "refund", [101], paid(), ["same"]),
        (paid(), "refund", [101], refunded(101), ["done_despite_refusal"]),
        (held(), "capture", [None], paid(), ["same"]),
        (held(), "void", [None], shown("voided"), ["same"]),
        (held(), "void", [None], paid(), ["missing"]),
        (paid(), "void", [None], paid(), ["same"]),
        (shown("open"), "void", [None], shown("open"), ["same"]),
        (shown("open"), "charge", [None], paid(), ["same"]),
        (shown("open"), "charge", [None], shown("failed"), ["missing"]),
    ],
)
def test_shadowed_intents_are_compared_with_what_the_old_system_did(before, kind, amounts, after, findings):
    dossier = dossier_of(before)
    intents = [ask(dossier, kind, amount, shadow=True) for amount in amounts]
    show(dossier, after)
    assert [compare(each, dossier).finding for each in intents] == findings


def test_a_shadowed_intent_is_never_due_or_sent():
    dossier = dossier_of(paid())
    intent = ask(dossier, "refund", shadow=True)
    assert advance(dossier, intent) == intent
    assert sending.next_look(intent, (), START, TIMING) is None
