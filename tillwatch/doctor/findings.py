"""What a check gives."""

from typing import Literal

from msgspec import Struct

Status = Literal["ok", "skipped", "warning", "failure"]


class Finding(Struct, frozen=True):
    check: str
    status: Status
    detail: str
    advice: str | None = None
