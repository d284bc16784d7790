"""What every page passes first: who is signed in, whose tenant it is, and whether their role allows it."""

import hmac
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.errors import Forbidden, Invalid, NotFound, Refusal, Unauthenticated
from operations import sessions, tenancy
from operations.context import Context
from operations.sessions import Notice, Session
from runtime.asgi import read_body
from tenants.access import Caller, Role
from tillwatch.console.rendering import redirect, render, url

COOKIE = "tillwatch_session"
PAGE_SIZE = 25
_FORM_BYTES_MAX = 1 << 20

Choice = TypeVar("Choice", bound=str)


@dataclass(slots=True)
class Visit:
    request: Request
    context: Context
    session: Session
    tenant: tenancy.TenantView | None = None
    notice: Notice | None = None

    @property
    def caller(self) -> Caller:
        return self.session.caller

    @property
    def tenant_id(self) -> str | None:
        return self.tenant["id"] if self.tenant else None

    @property
    def on_tenant(self) -> tuple[Context, Caller, str]:
        """The first arguments of every operation on a tenant."""
        return self.context, self.caller, self.segment("tenant")

    @property
    def paging(self) -> dict[str, Any]:
        return {"limit": PAGE_SIZE, "cursor": self.query("cursor")}

    def segment(self, name: str) -> str:
        text = unquote(self.request.path_params[name])
        if "\0" in text:
            raise no_such_page()
        return text

    def query(self, name: str) -> str | None:
        text = self.request.query_params.get(name, "").strip()
        if "\0" in text or len(text) > 2000:
            raise Invalid("invalid_request", f"{name}: is too long, or holds a NUL")
        return text or None

    def choice(self, name: str, among: Iterable[Choice]) -> Choice | None:
        choices: dict[str | None, Choice] = {each: each for each in among}
        if self.query(name) not in (None, *choices):
            raise Invalid("invalid_request", f"{name}: must be one of {', '.join(choices.values())}")
        return choices.get(self.query(name))

    def link(self, *segments: object, **query: object) -> str:
        """An address below this tenant's or, outside any tenant, below the console's."""
        return url("t", self.tenant_id, *segments, **query) if self.tenant else url(*segments, **query)

    def here(self, **changes: object) -> str:
        query = {**self.request.query_params, "done": None, **changes}
        given = urlencode({name: value for name, value in query.items() if value})
        return str(self.request.scope["path"]) + (f"?{given}" if given else "")

    def show(self, template: str, status: int = 200, /, **values: object) -> Response:
        return render(template, status, visit=self, **values)


Page = Callable[[Visit], Awaitable[Response]]


def no_such_page() -> NotFound:
    return NotFound("page_not_found", "There is no such page.")


def page(path: str, show: Page, role: Role = "read", methods: Iterable[str] = ("GET",)) -> Route:
    async def endpoint(request: Request) -> Response:
        context: Context = request.app.state.context
        try:
            visit = Visit(request, context, await sessions.resume(context, request.cookies.get(COOKIE, "")))
        except Unauthenticated:
            wanted = request.scope["path"] + (f"?{request.url.query}" if request.scope["query_string"] else "")
            return redirect(url("sign-in", next=wanted if wanted != url() else None))
        try:
            await _admit(visit, role)
            return await show(visit)
        except Refusal as refusal:
            return visit.show("refusal", refusal.status, refusal=refusal)

    return Route(path, endpoint, methods=list(methods))


async def _admit(visit: Visit, role: Role) -> None:
    """The operations check again. This spares a role the form that it could not send."""
    if "tenant" in visit.request.path_params:
        visit.tenant = await tenancy.get_tenant(*visit.on_tenant)
    if role != "read":
        visit.caller.require(role, visit.tenant_id)
    if submission_id := visit.query("done"):
        visit.notice = await sessions.take_notice(visit.context, visit.session, submission_id)


async def posted(request: Request, csrf_token: str) -> QueryParams:
    """The fields of a form that one of our own pages sent."""
    body = await read_body(request.receive, request.headers.get("content-length"), _FORM_BYTES_MAX)
    values = QueryParams(body)
    ours = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    if not (ours and csrf_token and hmac.compare_digest(values.get("csrf", "").encode(), csrf_token.encode())):
        raise Forbidden("stale_form", "The form is from an earlier session or another site. Open it again.")
    return values
