"""Templates, and the addresses that they link to."""

from datetime import UTC, datetime
from secrets import token_urlsafe
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse

from ledger import money
from operations import onboarding
from tillwatch.console import wording

ROOT = "/console"


def url(*segments: object, **query: object) -> str:
    """Each segment is text of any kind, and stays one segment."""
    path = "/".join(quote(str(each), safe="") for each in segments)
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}/{path}" + (f"?{given}" if given else "")


def within_console(address: str | None, otherwise: str) -> str:
    """An address to return to comes from the request, so it may only lead to one of our own pages."""
    return address if address and address.startswith(f"{ROOT}/") and "/.." not in address else otherwise


def redirect(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)


_templates = Environment(
    loader=PackageLoader("tillwatch.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    url=url,
    nonce=token_urlsafe,
    FLAGS=wording.FLAGS,
    ANSWERS=wording.ANSWERS,
    OUTCOMES=wording.OUTCOMES,
    GATEWAYS=onboarding.gateways(),
)
_templates.tests["future"] = lambda moment: moment > datetime.now(UTC)
_templates.filters.update(
    money=money.display,
    words=wording.words,
    tone=wording.tone,
    counted=wording.counted,
    capped=wording.capped,
    stamp=wording.stamp,
    relative=wording.relative,
)


def render(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(values), status)
