"""Cursor paging, for every list."""

import base64
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Generic, TypeVar

import msgspec
from typing_extensions import TypedDict

from ledger.errors import Invalid

LIMIT_DEFAULT, LIMIT_MAX = 100, 1000

Item = TypeVar("Item")
Place = TypeVar("Place")


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


def cursor_of(place: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def place_of(cursor: str | None, shape: type[Place], start: Place) -> Place:
    if not cursor:
        return start
    try:
        place = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape)
    except ValueError:
        pass
    else:
        if all(map(_fits_a_column, place if isinstance(place, tuple) else (place,))):
            return place
    raise Invalid("invalid_cursor", "The cursor is not one that this list gave.")


def _fits_a_column(part: object) -> bool:
    match part:
        case str():
            return "\0" not in part
        case int():
            return abs(part) < 2**63
        case datetime():
            return part.utcoffset() == timedelta(0)
        case _:
            return True


def cut(rows: Sequence[Item], limit: int, place: Callable[[Item], object]) -> tuple[Sequence[Item], str | None]:
    """`rows` was fetched with one more than the limit, to learn whether another page follows."""
    return rows[:limit], cursor_of(place(rows[limit - 1])) if len(rows) > limit else None
