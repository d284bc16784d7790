"""A plain GET of one order is by far the commonest call, and FastAPI's own work would be most of its cost."""

import contextlib
import re

from starlette.responses import Response
from starlette.types import Scope

from ledger.errors import Refusal
from operations import orders
from operations.context import Context
from tillwatch.api.common import decoded_name, json

_ORDER = re.compile(r"/v1/tenants/([^/]+)/orders/([^/]+)")


async def order_status(context: Context, scope: Scope) -> Response | None:
    """None for any other request, and for any refusal: the API proper then answers it."""
    if scope["method"] != "GET" or scope["query_string"] or not (path := _ORDER.fullmatch(scope["path"])):
        return None
    credentials = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
    if credentials.startswith(b"Bearer "):
        with contextlib.suppress(Refusal, ValueError):
            caller = await context.directory.authenticate(credentials[7:].decode())
            return json(await orders.get(context, caller, path[1], decoded_name(path[2])))
    return None
