"""Refusals, each with a stable code that callers may branch on."""

from typing import ClassVar


class Refusal(Exception):
    """A request that was not carried out. Nothing was stored."""

    status: ClassVar[int]

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422


class Unavailable(Refusal):
    """The one refusal that leaves the outcome open: the same request is safe to repeat."""

    status = 503
