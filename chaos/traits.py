"""How the gateways differ, as far as a merchant must know it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Traits:
    share: int  # Of the orders.
    # How a webhook that never came is made up for: the gateway's event list, a read of the payment, or not at all.
    recovery: Literal["list", "read", "none"] = "read"
    by_application: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    partial_captures: bool = False
    pending_captures: bool = True
    announces_changes: bool = True  # If not, nothing is pending or disputed either.
    lookup_is_current: bool = False  # A stale read would break what the gateway documents.


TRAITS = {
    "stripe": Traits(30, "list", partial_captures=True, lookup_is_current=True),
    "checkout": Traits(14, partial_captures=True),
    "square": Traits(12, "list", by_application=("capture", "void"), pending_captures=False),
    "razorpay": Traits(12, by_application=("capture",), lacks=("void", "charge"), pending_captures=False),
    "paypal": Traits(8, "list", partial_captures=True),
    "mollie": Traits(9),
    "adyen": Traits(14, "none", partial_captures=True),
    # Each read there lists the whole day's transactions, which makes many orders costly.
    "cardcom": Traits(1, by_application=("refund", "void"), pending_captures=False, announces_changes=False),
}
