"""CardCom's webhook is unsigned, so a delivery only names a payment page to read."""

import re

import msgspec

from verify.events import Event, dig, json_or_none

EVENT_TYPE = "LowProfile"

is_page_id = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").fullmatch


def parse(body: bytes, terminal: int) -> Event:
    """The body can hold a card token and a national id, so only the page's id is kept.

    The event has no id: a forged early post must not fence out the real one.
    """
    document = json_or_none(body)
    page_id = dig(document, "LowProfileId")
    if not (isinstance(page_id, str) and is_page_id(page_id)):
        return Event(id=None, type="unreadable", ignored="unreadable", body=b"{}")
    kept = msgspec.json.encode({"LowProfileId": page_id})
    if dig(document, "TerminalNumber") not in (None, terminal, str(terminal)):
        return Event(id=None, type=EVENT_TYPE, ignored="other_merchant", body=kept)
    return Event(id=None, type=EVENT_TYPE, subject=page_id.lower(), body=kept)
