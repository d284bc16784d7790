import io
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import money
from ledger.errors import Invalid
from operations.importing import Row
from tillwatch.importing import cells
from tillwatch.importing.rows import Rows
from tillwatch.importing.tables import Table

CLEAN = [("007", "USD", 123450), ("Ä/2", "JPY", 500)]


def rows(text, mark=None):
    return list(Rows(Table(io.StringIO(text, newline="")), {"stripe": True, "adyen": False}, mark))


def read(text):
    return [
        (row.order.id, row.order.currency, row.order.amount) if isinstance(row, Row) else (row.line, row.detail)
        for row in rows(text)
    ]


def amount(cell, currency="USD", mark=None, minor=False):
    return cells.amount(cell, currency, minor=minor, decimal_mark=mark)


@pytest.mark.parametrize(
    "text",
    [
        "id,currency,amount\n007,USD,1234.50\nÄ/2,JPY,500",
        "id,currency,amount_minor\r007,USD,123450\rÄ/2,JPY,500\r",
        "sep=;\r\nID;Currency;Amount\r\n007;usd;1.234,50\r\nÄ/2;JPY;500\r\n;;\r\n",
        'Orders, by id\n\n id , Amount Minor,currency,,\n"=""007""", 123450 , USD,,\n\nA\u0308/2,500.0,JPY,,\n',
        "id\tcurrency\tamount\n'007\tUSD\t$1,234.50\nid\tcurrency\tamount\nÄ/2\tJPY\t¥500\n",
        ',id,currency,amount,note\n0,007,USD,1\u00a0234.5,"two\nlines"\n1,Ä/2,JPY,500\n',
        '\n{"id":"007","currency":"USD","amount":1234.5,"reference":null}\n\n{"ID":"Ä/2","currency":"JPY","amount":"500"}',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_orders(text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,USD,1.234,", "--decimal-mark"),
        ('a,USD,"1,234",', "--decimal-mark"),
        ("a,KWD,1.234,", "--decimal-mark"),
        ("a,USD,19,99,", "more cells"),
        ("a,USD,1,234.50,r", "more cells"),
        ("a,USD,19.9899999,", "more than 2 decimals"),
        ("a,JPY,5.5,", "more than 0 decimals"),
        ("a,USD,-5,", "positive"),
        ("a,USD,(5.00),", "positive"),
        ("a,USD,1.2E+3,", "rounded"),
        ("a,USD,5,NULL", "missing value"),
        ("a,USD,5 EUR,", "marked EUR"),
        ("a,USD,€5,", "marked €"),
        ("a,USD,1.2.3,", "not an amount"),
        ("a,USD,.,", "not an amount"),
        ("a,USD,0,", "greater than 0"),
        ("a,USD,,", "amount"),
        ("Total,,5,", "currency: is empty"),
        ("a,dollars,5,", "ISO 4217"),
        ("1.23E+15,USD,5,", "formatted as text"),
        ("1001.0,USD,5,", "formatted as text"),
        ("a,USD,5,7-Jan", "reference: '7-Jan' looks like a spreadsheet's date"),
        ("#N/A,USD,5,", "spreadsheet's error"),
        ("a\u200bb,USD,5,", "ZERO WIDTH SPACE"),
    ],
)
def test_a_doubtful_row_is_refused_by_line_with_its_cause_and_the_next_is_read(row, cause):
    (line, detail), following = read(f"Title\nid,currency,amount,reference\n{row}\nb,USD,1,\n")
    assert (line, following) == (3, ("b", "USD", 100))
    assert cause in detail


def test_an_open_quote_cannot_swallow_rows_unseen():
    [(line, detail)] = read('id,currency,amount,note\na,USD,1,"oops\nb,USD,2,\nc,USD,3,\n')
    assert (line, "lines 2 to 4" in detail) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column id, currency, amount"),
        ("id,currency,total\na,USD,1", "no column amount"),
        ("id,currency,amount,Amount\n", "amount twice"),
        ('[{"id": "a"}]', "one object on each line"),
    ],
)
def test_a_file_with_no_usable_header_is_refused_whole(text, cause):
    with pytest.raises(Invalid, match=cause):
        read(text)


def test_json_lines_stand_or_fall_alone():
    lines = [
        '{"id": 7, "currency": "KWD", "amount": 1.234}',
        '{"id": "cut',
        '{"id": 1.23e15, "currency": "USD", "amount": 1}',
        '{"id": "a", "currency": "USD", "amount": true}',
        '{"id": "a", "currency": "USD", "amount": 1, "amount_minor": 1}',
        '{"id": "a", "currency": "USD", "amount_minor": 19.99}',
        '{"id": "a", "currency": "USD", "amount": 1e999999999}',
    ]
    first, *rest = read("\n".join(lines))
    assert first == ("7", "KWD", 1234)
    assert [line for line, _ in rest] == [2, 3, 4, 5, 6, 7]


def test_the_decimal_mark_settles_what_was_ambiguous_and_refuses_the_other_style():
    assert [amount("1.234", "KWD", "."), amount("1.234", "EUR", ","), amount("1,234", mark=".")] == [
        1234,
        123400,
        123400,
    ]
    assert [amount("0.125", "KWD"), amount("1,234,567"), amount("1,23,456.70", "INR")] == [125, 123456700, 12345670]
    with pytest.raises(ValueError, match="1234,50"):
        amount("19.99", mark=",")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.integers(1, money.AMOUNT_MAX) | st.integers(1, 2_000_000),
    st.sampled_from(["USD", "JPY", "KWD"]),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,", "_.", "_,"]),
)
def test_an_amount_in_any_locale_is_read_exactly_or_called_ambiguous(minor, currency, marks):
    text = f"{Decimal(minor).scaleb(-money.decimals(currency)):,f}".translate(str.maketrans(",.", marks)).replace(
        "_", ""
    )
    assert amount(text, currency, marks[1]) == minor
    try:
        assert amount(text, currency) == minor
    except ValueError as error:
        assert "ambiguous" in str(error)


def test_baseline_columns_count_only_where_the_gateway_cannot_be_read():
    head = "id,currency,amount,account,payment,captured,refunded\n"
    ours, read_instead, too_much, unnamed = rows(
        head + "a,EUR,10,adyen,P1,10,2.50\nb,EUR,10,stripe,pi_1,10,\nc,EUR,10,adyen,P2,5,6\nd,EUR,10,,P3,,\n"
    )
    assert (ours.baseline.amount, ours.baseline.captured, ours.baseline.refunded) == (1000, 1000, 250)
    assert read_instead.baseline is None
    assert "refunded is more than captured" in too_much.detail
    assert "stripe, adyen" in unnamed.detail
