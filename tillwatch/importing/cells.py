"""Amounts and ids as people and spreadsheets write them. What could mean two things is refused, with the fix."""

import re
from decimal import Decimal

from ledger import money

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP BBD BMD BSD BZD FJD GYD JMD KYD NAD TTD XCD"
_SIGNS = {
    "$": _DOLLARS, "US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "R$": "BRL", "€": "EUR", "£": "GBP EGP GIP",
    "¥": "JPY CNY", "₹": "INR", "₪": "ILS", "₩": "KRW", "₺": "TRY", "KR": "SEK NOK DKK ISK", "ZŁ": "PLN",
}  # fmt: skip
_PLAIN = re.compile(r"[0-9]{1,18}(?:\.[0-9]{1,2})?").fullmatch
_SIGNED = re.compile(r"\+?([^-#\d\s.,(\u2212]{0,3})\s*([\d.,](?:[\d.,'\u2019\s]*\d)?)\s*([^-\d\s.,)]{0,3})").fullmatch
_EXPONENT = re.compile(r"\d[\d.,]*[eE][-+]?\d+").fullmatch
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}").fullmatch
_GROUPS = r"[1-9]\d{0,2}(?P<gap>[%s'\u2019\s])(?:\d{2,3}(?P=gap))*\d{3}"
_WITH_MARK = {
    ".": re.compile(rf"(?P<whole>\d*|{_GROUPS % ','})(?:\.(?P<fraction>\d+))?").fullmatch,
    ",": re.compile(rf"(?P<whole>\d*|{_GROUPS % '.'})(?:,(?P<fraction>\d+))?").fullmatch,
}

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = re.compile(
    r"(?P<number>\d(?:[.,]\d+)?[eE][-+]\d+|\d+[.,]00?|\d{1,3}(?:,\d{3})+)"
    rf"|(?P<date>\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d)"
    r"|(?P<error>#{3,}|#N/A|#NAME\?|#(?:REF|VALUE|NUM|NULL|DIV/0)!)"
).fullmatch
_NOTHING = frozenset(("NULL", "null", "None", "NaN", "nan", "N/A", "n/a", "\\N", "-"))
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([-=+@\d].*)""").fullmatch


def amount(cell: object, currency: str, *, minor: bool, decimal_mark: str | None) -> int:
    """In minor units. A number from JSON has no separators, so only text can be ambiguous."""
    if isinstance(cell, bool) or not isinstance(cell, (str, int, Decimal)):
        raise ValueError("must be a number")
    number = _number(cell.strip(), currency, decimal_mark) if isinstance(cell, str) else Decimal(cell)
    if not minor:
        return money.to_minor(number, currency)
    if number != number.to_integral_value() or (isinstance(cell, str) and any(sign in cell for sign in "$€£")):
        raise ValueError(f"{cell} is no whole number of minor units; for major units, drop _minor from the column")
    return money.rescale(number, 0, 0)


def _number(text: str, currency: str, decimal_mark: str | None) -> Decimal:
    if decimal_mark != "," and _PLAIN(text):
        return Decimal(text)
    if _EXPONENT(text):
        raise ValueError(f"{text[:40]!r} may have been rounded by a spreadsheet; format the column as a plain number")
    parts = _SIGNED(text)
    if parts is None:
        raise ValueError(f"{text[:40]!r} is not a positive amount like 1234.50")
    before, digits, after = parts.groups()
    for sign in filter(None, (before.upper(), after.upper())):
        if sign != currency and currency not in _SIGNS.get(sign, "").split():
            raise ValueError(f"{text[:40]!r} is marked {sign[:10]}, and the row's currency is {currency}")
    if decimal_mark is None and _EITHER_WAY(digits):
        raise ValueError(
            f"{digits!r} is ambiguous: its {digits[-4]!r} may mark thousands or decimals; "
            "say which mark the file's decimals have with --decimal-mark . or --decimal-mark ,"
        )
    for mark in decimal_mark or _WITH_MARK:
        if found := _WITH_MARK[mark](digits):
            return Decimal(f"0{''.join(filter(str.isdecimal, found['whole']))}.{found['fraction'] or 0}")
    example = f"1234{decimal_mark or '.'}50"
    raise ValueError(f"{text[:40]!r} is not an amount like {example}")


def sheet_id(cell: str) -> str:
    """An id from a CSV cell, less any mark that kept it as text."""
    if kept := _KEPT_AS_TEXT(cell):
        return kept[1] or kept[2] or ""
    if cell in _NOTHING:
        raise ValueError(f'{cell!r} looks like a missing value; empty the cell or, if this is the id, write ="{cell}"')
    if mangled := _MANGLED(cell):
        raise ValueError(
            f"{cell!r} looks like a spreadsheet's {mangled.lastgroup}, not the id that it was; export again with the "
            f'column formatted as text or, if this is the id, write it as ="{cell}"'
        )
    return cell


def json_id(cell: object) -> str:
    if isinstance(cell, bool) or not isinstance(cell, str | int):
        raise ValueError("must be text in quotes, or a whole number")
    return str(cell)
