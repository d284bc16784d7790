"""The product's codes, amounts and times in an operator's words."""

from datetime import UTC, datetime

from operations.overview import COUNT_MAX

FLAGS = {
    "needs_review": "An intent needs a person: force, cancel or resolve it.",
    "intent_failed": "A capture, refund or void failed, and has not been tried again.",
    "overpaid": "More was captured than the order's amount. Refund the excess.",
    "paid_after_cancel": "The order was canceled, but money is held or captured.",
    "amount_mismatch": "A payment's amount is not the order's, so it does not count.",
    "currency_mismatch": "A payment is in another currency, so it does not count.",
    "mode_mismatch": "A payment was made in the other mode (test or live), so it does not count.",
    "payment_not_found": "The gateway does not know a payment that was attached.",
    "payment_conflict": "A payment that was attached belongs to another order.",
    "unknown_status": "The gateway reports a status that Tillwatch does not know.",
    "reversed": "A capture or refund failed after the gateway had called it a success.",
}
ANSWERS = {
    "sending": "On its way",
    "accepted": "Accepted by the gateway",
    "declined": "Declined",
    "busy": "Gateway busy; no money moved",
    "unavailable": "Gateway unavailable; no money moved",
    "not_sent": "Not sent",
    "unknown": "No clear answer; money may have moved",
}
OUTCOMES = {
    "waiting": "Stored. Its payment has yet to be read from the gateway.",
    "applied": "Its payment was read, and the order is up to date.",
    "unmatched": "No order has its payment's reference. It applies when that order is registered.",
    "ignored": "Authentic, but says nothing that Tillwatch uses.",
    "not_found": "The gateway does not know the payment that it names.",
    "set_aside": "Reading its payment kept failing. Replay it to try again.",
}
_ACTIONS = {
    "payment.synced": "Payment read from the gateway",
    "intent.accepted": "Intent accepted",
    "intent.needs_review": "Intent needs review",
    "order.dismissed": "Flag dismissed",
}
_TONES = {
    "good": "paid succeeded applied ok captured delivered accepted won active",
    "busy": "processing authorized sending pending scheduled waiting live",
    "warn": "partially_paid paused unmatched busy unavailable unknown retrying disputed shadow shadowed inquiry",
    "bad": "failed failing declined charged_back needs_review set_aside not_found lost disabled",
}
_TONE_OF = {word: tone for tone, listed in _TONES.items() for word in listed.split()}
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def words(code: str) -> str:
    return _ACTIONS.get(code) or {"ok": "OK"}.get(code) or code.replace("_", " ").replace(".", " ").capitalize()


def tone(code: str) -> str:
    return _TONE_OF.get(code.rpartition(".")[2], "plain")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capped(number: int) -> str:
    return f"{number:,}+" if number >= COUNT_MAX else str(number)


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def relative(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) > 30 * 86400:
        return stamp(moment)[:10]
    for size, unit in _UNITS:
        if whole := int(abs(seconds) // size):
            return f"in {whole} {unit}" if seconds > 0 else f"{whole} {unit} ago"
    return "in a moment" if seconds > 0 else "just now"
