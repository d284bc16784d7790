"""Amounts are integers in ISO 4217 minor units."""

from decimal import MAX_PREC, Context, Decimal

from iso4217 import Currency

# Thousands of these still add up within a 64-bit column, and one fits a JavaScript number.
AMOUNT_MAX = 10**14

_EXACT = Context(prec=MAX_PREC, traps=[])  # The default context rounds to 28 digits.
_DECIMALS: dict[str, int] = {each.code: each.exponent for each in Currency if each.exponent is not None}


def currency_code(text: str) -> str:
    code = text.upper()
    if not text.isascii() or code not in _DECIMALS:
        raise ValueError(f"{text[:20]!r} is not an ISO 4217 currency code")
    return code


def decimals(currency: str) -> int:
    """A gateway may report a currency that ISO has withdrawn; nearly all of those had two."""
    return _DECIMALS.get(currency, 2)


def to_major(amount: int, currency: str) -> Decimal:
    return Decimal(amount).scaleb(-decimals(currency))


def to_minor(major: Decimal, currency: str) -> int:
    return rescale(major, 0, decimals(currency))


def rescale(amount: int | Decimal, from_decimals: int, to_decimals: int) -> int:
    """The same sum of money counted in other units. Money is never rounded."""
    scaled = Decimal(amount).scaleb(to_decimals - from_decimals, _EXACT)
    if not scaled.is_finite() or scaled.copy_abs() >= 2**63:
        raise ValueError("the amount is not a number, or is too large")
    if scaled != scaled.to_integral_value():
        raise ValueError(f"{Decimal(amount).scaleb(-from_decimals)} has more than {to_decimals} decimals")
    return int(scaled)


def display(amount: int, currency: str) -> str:
    return f"{to_major(amount, currency):,f} {currency}"
