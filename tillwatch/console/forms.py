"""Every change is a form: a GET shows it, and a POST carries it out once or shows it again with its faults."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.routing import Route

from ledger.errors import Conflict, Invalid, NotFound, Refusal
from ledger.names import is_slug
from operations import sessions
from operations.inputs import Explained, parse
from operations.sessions import Done, Notice
from tenants.access import Role
from tillwatch.console.rendering import redirect
from tillwatch.console.visits import Visit, page, posted

Values = QueryParams

_SLUG_FAULT = "use letters, digits, hyphens and underscores, up to 63, beginning with a letter or digit"


@dataclass(frozen=True, slots=True)
class Field:
    """Named as the operation names it, which is how a fault finds its field."""

    name: str
    label: str
    kind: Literal["text", "secret", "select", "checkbox"] = "text"
    hint: str = ""
    required: bool = True
    value: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    codes: Sequence[str] = ()  # Refusals that are this field's fault, though they do not name it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Form:
    title: str
    about: str
    back: str
    section: str
    button: str
    act: Callable[[Values], Awaitable[Done]] | None  # None: a choice among the tabs must come first.
    fields: Sequence[Field] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    tabs: Sequence[tuple[str, str, bool]] = ()  # Each a label, an address, and whether it is the current one.
    dangerous: bool = False


REASON = Field("reason", "Reason", hint="Kept in the audit trail, with your key's name.")


def reason_in(values: Values) -> str:
    return parse(Explained, {"reason": values.get("reason", "")}).reason


def filled(values: Values, *names: str) -> dict[str, str]:
    return {name: values[name].strip() for name in names if values.get(name, "").strip()}


def number_in(values: Values, name: str) -> float:
    try:
        number = float(values[name])
    except ValueError:
        raise Invalid("invalid_request", f"{name}: must be a number") from None
    return int(number) if number.is_integer() else number


async def unused_name(values: Values, name: str, fetch: Callable[[str], Awaitable[object]]) -> str:
    """Saving under a name that is in use would replace what has it."""
    slug = values[name].strip()
    if not is_slug(slug):
        raise Invalid("invalid_request", f"{name}: {_SLUG_FAULT}")
    try:
        await fetch(slug)
    except NotFound:
        return slug
    raise Conflict("name_in_use", f"{name}: {slug} is already in use")


def done(location: str, text: str, secret: str | None = None) -> Done:
    return Done(location, Notice(text, secret))


def form(path: str, build: Callable[[Visit], Awaitable[Form]], role: Role) -> Route:
    async def show_or_submit(visit: Visit) -> Response:
        if visit.request.method != "POST":
            return _show(visit, await build(visit))
        values = await posted(visit.request, visit.session.csrf_token)
        return await _submit(visit, await build(visit), values)

    return page(path, show_or_submit, role, ("GET", "POST"))


async def _submit(visit: Visit, shown: Form, values: Values) -> Response:
    act = shown.act
    missing = {each.name: "required" for each in shown.fields if each.required and not filled(values, each.name)}
    if missing or act is None:
        return _show(visit, shown, 422, values, missing)
    # The values include a number drawn for this showing of the form, so only a true repeat has the same id.
    submission_id = hashlib.sha256(f"{visit.here()}\0{values}".encode()).hexdigest()[:32]
    try:
        location = await sessions.once(visit.context, visit.session, submission_id, lambda: act(values))
    except Refusal as refusal:
        return _show(visit, shown, refusal.status, values, _faults(shown.fields, refusal))
    return redirect(f"{location}{'&' if '?' in location else '?'}done={submission_id}")


def _faults(fields: Sequence[Field], refusal: Refusal) -> dict[str, str]:
    """By the field's name. What belongs to no field goes under ""."""
    for each in fields:
        if refusal.code in each.codes:
            return {each.name: refusal.detail}
    faults: dict[str, str] = {}
    name = ""
    for part in refusal.detail.split("; "):
        place, _, fault = part.partition(": ")
        for each in fields:
            if fault and f".{each.name}." in f".{place}.":
                name, part = each.name, _SLUG_FAULT if "{0,62}" in fault else fault
        faults[name] = f"{faults[name]}; {part}" if name in faults else part
    return faults


def _show(
    visit: Visit, shown: Form, status: int = 200, values: Values | None = None, faults: Mapping[str, str] = {}
) -> Response:
    if values is None:
        values = Values([(each.name, each.value) for each in shown.fields])
    return visit.show("form", status, form=shown, values=values, faults=faults)
