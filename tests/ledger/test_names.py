import pytest

from ledger.names import checked_name, is_gateway_id, is_slug, usable_reference


@pytest.mark.parametrize("name", ["#1001", "INV/2027/7", "two words", "注文-7", "...", "x" * 255])
def test_a_merchants_own_text_is_kept(name):
    assert checked_name(name) == name


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("", "has 0"),
        ("x" * 256, "has 256"),
        ("\u0958" * 255, "has 510"),
        (" a", "space at its start"),
        ("a ", "space at its end"),
        ("a\u200b", "ZERO WIDTH SPACE"),
        ("a\u00a0b", "NO-BREAK SPACE"),
        ("a\u3164", "HANGUL FILLER"),
        ("a\ufe0f", "VARIATION SELECTOR"),
        ("a\0", "U.0000"),
        ("a\ud800", "U.D800"),
        ("..", "only dots"),
    ],
)
def test_a_name_that_could_pass_for_another_is_refused_with_the_reason(name, reason):
    with pytest.raises(ValueError, match=reason):
        checked_name(name)
    assert usable_reference(name) is None


def test_both_spellings_of_an_accent_are_one_name():
    assert checked_name("cafe\u0301") == checked_name("caf\u00e9")


@pytest.mark.parametrize("text", ["", "a\n", "a/b", "..", "a?b", "-a", "a" * 256])
def test_ids_that_would_change_a_url_are_refused(text):
    assert not is_slug(text) and not is_gateway_id(text)
