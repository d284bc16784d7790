"""Rules for the text that identifies things."""

import re
import unicodedata

NAME_LENGTH_MAX = 255
SLUG_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$"
# Every gateway's ids fit this, and it is safe in a URL's path.
GATEWAY_ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:=-]{0,254}$"

is_slug = re.compile(SLUG_PATTERN).fullmatch
is_gateway_id = re.compile(GATEWAY_ID_PATTERN).fullmatch

# Printable to Python, yet blank on a screen: fillers, the grapheme joiner and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def checked_name(text: str) -> str:
    """A merchant's order id, reference or business key. A look-alike of one would be a second payment."""
    # An accent can be typed as one character or two, and both look the same. Composing joins four characters at most,
    # and its time grows as the square of a run of accents, so a text that cannot come to fit is left as it is.
    if len(text) <= 4 * NAME_LENGTH_MAX:
        text = unicodedata.normalize("NFC", text)
    if not 0 < len(text) <= NAME_LENGTH_MAX:
        raise ValueError(f"must have 1 to {NAME_LENGTH_MAX} characters, and has {len(text)}")
    if not text.isprintable() or _BLANK.search(text):
        hidden = next(each for each in text if not each.isprintable() or _BLANK.match(each))
        name = unicodedata.name(hidden, "a control character")
        raise ValueError(f"has an invisible character, U+{ord(hidden):04X} ({name})")
    if text != text.strip():
        raise ValueError("has a space at its " + ("start" if text[0] == " " else "end"))
    if text in (".", ".."):
        raise ValueError("cannot be only dots, which HTTP clients remove from a path")
    return text


def usable_reference(text: object) -> str | None:
    """What a gateway carries as the order's reference, unless no order could have it."""
    try:
        return checked_name(text) if isinstance(text, str) else None
    except ValueError:
        return None
