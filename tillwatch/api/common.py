"""Parameters and answers that the routes share."""

from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import Path, Query, Request, Response
from pydantic import AfterValidator
from typing_extensions import TypedDict

from ledger import names
from operations.context import Context
from operations.paging import LIMIT_MAX
from operations.viewing import WAIT_SECONDS_MAX
from tenants.access import Caller

TENANT = "/v1/tenants/{tenant}"


def decoded_name(segment: str) -> str:
    return names.checked_name(unquote(segment.encode("latin-1"), errors="strict"))


NameInPath = Annotated[str, Path(description="The merchant's own text, percent-encoded."), AfterValidator(decoded_name)]
SlugInPath = Annotated[str, Path(pattern=names.SLUG_PATTERN)]
Wait = Annotated[float, Query(ge=0, le=WAIT_SECONDS_MAX, description="Seconds to wait at most.")]
Limit = Annotated[int, Query(ge=1, le=LIMIT_MAX)]


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str


def who(request: Request) -> tuple[Context, Caller]:
    """Set by the gate, before any route runs."""
    return request.scope["context"], request.scope["caller"]


def json(value: Any, status: int = 200) -> Response:
    """A route's response_model only documents it: the views are typed where they are built."""
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def created_or_same(result: tuple[Any, bool]) -> Response:
    return json(result[0], 201 if result[1] else 200)


def also(status: int, model: Any) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": model}}
