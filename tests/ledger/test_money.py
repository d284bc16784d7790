from decimal import Decimal

import pytest

from ledger import money


@pytest.mark.parametrize(
    ("amount", "currency", "text"),
    [
        (1999, "USD", "19.99"),
        (0, "USD", "0.00"),
        (9899, "JPY", "9,899"),
        (1500, "KWD", "1.500"),
        (500, "ISK", "500"),
        (money.AMOUNT_MAX, "EUR", "1,000,000,000,000.00"),
    ],
)
def test_amounts_follow_the_currencys_minor_unit(amount, currency, text):
    assert money.display(amount, currency) == f"{text} {currency}"
    assert money.to_minor(Decimal(text.replace(",", "")), currency) == amount


@pytest.mark.parametrize("major", ["1.001", "1." + "0" * 40 + "1", "NaN", "sNaN", "Infinity", "1e999999", "1e30"])
def test_money_is_refused_and_never_rounded(major):
    with pytest.raises(ValueError, match=r"decimals|not a number"):
        money.to_minor(Decimal(major), "USD")


def test_a_gateways_own_units_convert_both_ways():
    assert (money.rescale(500, 0, 2), money.rescale(50000, 2, 0)) == (50000, 500)


def test_a_currency_code_may_be_in_lower_case():
    assert money.currency_code("usd") == "USD"


@pytest.mark.parametrize("text", ["", "US", "XXX", "XAU", "u\u017fd", "USD "])
def test_only_currencies_with_a_minor_unit_are_taken(text):
    with pytest.raises(ValueError, match="ISO 4217"):
        money.currency_code(text)
