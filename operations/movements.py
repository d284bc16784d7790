"""Every capture, refund and dispute of a period, as pages or as CSV."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from ledger import money
from ledger.errors import Invalid
from operations import paging
from operations.context import Context
from operations.paging import Page
from store import movements as store
from store.movements import MovementView, Place
from tenants.access import Caller

Form = Literal["spreadsheet", "verbatim", "json"]

_EXPORT_ROWS = 2000
_YEARS = range(1900, 9000)
_COLUMNS = (
    "at", "kind", "state", "amount", "amount_minor", "currency", "gateway_id", "payment", "account", "mode", "order",
    "reference", "intent", "match", "reversed",
)  # fmt: skip

# Where a spreadsheet would see a formula: at the start or, if it splits on semicolons, after one or a line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\r\n]))(?=[\s"]*[-=+@'\uff0d\uff1d\uff0b\uff20])""")
# What it would turn into another number or a date: 007, 16 digits, 12E3, 2027-01, 1/2, 1.10.
_NUMBER = re.compile(r"0\d+|\d{12,}|\d+[eE][-+]?\d+|\d+(?:[-/.,:]\d+)+").fullmatch


class Period(NamedTuple):
    start: datetime
    end: datetime  # Not included, so that months join with no gap and no overlap.
    zone: ZoneInfo

    @property
    def first_place(self) -> Place:
        return self.start, "", "", "", ""


def period(start: str | None, end: str | None, timezone: str = "UTC") -> Period:
    """A date, or a time with no offset, is read in `timezone`."""
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid("invalid_request", "timezone: must be an IANA name, like Europe/Amsterdam") from None
    first = _moment("from", start, zone) if start else datetime(_YEARS.start, 1, 1, tzinfo=UTC)
    last = _moment("to", end, zone) if end else datetime(_YEARS.stop, 1, 1, tzinfo=UTC)
    if last <= first:
        raise Invalid("invalid_request", "to: must be after from, and is not included; for one day, give the next")
    return Period(first, last, zone)


def _moment(name: str, text: str, zone: ZoneInfo) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        forms = "2027-01-31 or 2027-01-31T09:00:00Z (in a URL, write + as %2B)"
        raise Invalid("invalid_request", f"{name}: must be a date or time like {forms}")
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


async def page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    within: Period,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[MovementView]:
    """Oldest first."""
    await context.admit(caller, "read", tenant_id)
    at, *ties = paging.place_of(cursor, tuple[datetime, str, str, str, str], within.first_place)
    place = max(cast(Place, (at.replace(tzinfo=at.tzinfo or UTC), *ties)), within.first_place)
    rows = await _after(context, tenant_id, place, within.end, limit + 1)
    shown, next_cursor = paging.cut(rows, limit, store.place_of)
    return {"items": list(shown), "next_cursor": next_cursor}


async def export(
    context: Context, caller: Caller, tenant_id: str, within: Period, form: Form = "spreadsheet"
) -> AsyncIterator[bytes]:
    """Refuses before the first byte. No connection is held between chunks, so a slow reader costs nothing."""
    await context.admit(caller, "read", tenant_id)
    first = await _after(context, tenant_id, within.first_place, within.end, _EXPORT_ROWS)

    async def chunks(rows: list[MovementView]) -> AsyncIterator[bytes]:
        if form != "json":
            # Without the byte-order mark, Excel does not read the file as UTF-8.
            yield _csv([_COLUMNS]).encode("utf-8-sig" if form == "spreadsheet" else "utf-8")
        while rows:
            if form == "json":
                yield msgspec.json.Encoder().encode_lines(rows)
            else:
                yield _csv(_cells(row, within.zone, form == "verbatim") for row in rows).encode()
            rows = await _after(context, tenant_id, store.place_of(rows[-1]), within.end, _EXPORT_ROWS)

    return chunks(first)


async def _after(context: Context, tenant_id: str, place: Place, end: datetime, limit: int) -> list[MovementView]:
    named = dict(zip(("at", "payment", "account", "kind", "id"), place, strict=True))
    return await context.database.run(store.after, tenant=tenant_id, end=end, limit=limit, **named)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _cells(row: MovementView, zone: ZoneInfo, verbatim: bool) -> Sequence[object]:
    texts = (
        row["gateway_id"],
        row["payment"],
        row["account"],
        row["mode"],
        row["order"],
        row["reference"],
        row["intent"],
    )
    return (
        row["at"].astimezone(zone).isoformat(timespec="seconds"),
        row["kind"],
        row["state"],
        format(money.to_major(row["amount"], row["currency"]), "f"),
        row["amount"],
        *(text if verbatim or not text else as_text(text) for text in (row["currency"], *texts)),
        row["match"],
        "true" if row["reversed"] else "false",
    )


def as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running or rewriting a cell."""
    return f"'{text}" if _NUMBER(text) else _FORMULA.sub("'", text)
