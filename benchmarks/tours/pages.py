"""Every page and form of the console, as the admin token sees it."""

import re

import aiohttp

from benchmarks.harness.run import BenchmarkError
from benchmarks.tours.tour import Tour, require_none_missed
from runtime.discovery import exports

_ACTIONS = ("pause", "resume", "force", "cancel")
_OF_TENANT = (
    *("", "?span=day", "/search?q=order-", "/search?q=$payment", "/audit", "/settings"),
    *("/new-key", "/keys/$tenant_key/revoke", "/new-account", "/new-subscription"),
    *(f"/accounts/stripe{form}" for form in ("", "/edit", "/credentials", "/add-secret", "/retire-secrets")),
    *("/orders", "/orders?status=open", "/orders?attention=on", "/orders?cursor=$deep_order", "/orders/$refunded"),
    *("/orders/$order", "/orders/$order/read", "/orders/$overpaid/dismiss/overpaid"),
    *(f"/queue?view={view}" for view in ("unsettled", "needs_review", "failed", "all", "all&kind=void")),
    *(f"/queue/{action}" for action in _ACTIONS),
    *(f"/orders/$order/intents/capture/{action}" for action in (*_ACTIONS, "resolve")),
    *(f"/events?outcome={outcome}" for outcome in ("", "waiting", "unmatched", "ignored", "not_found")),
    *("/events?cursor=$deep_event", "/event?account=stripe&id=$event", "/event/replay?account=stripe&id=$event"),
    *(f"/notifications?state={state}" for state in ("", "failed", "pending")),
    *(f"/subscriptions/shop/{form}" for form in ("redeliver", "edit", "delete")),
)
_PAGES = (
    *("/", "/?span=day", "/flagged", "/tenants", "/settings", "/search?q=t99", "/search?q=$event"),
    *("/new-tenant", "/new-key", "/keys/$platform_key/revoke", "/sign-out"),
    *(f"/t/t0{page}" for page in _OF_TENANT),
)


async def visit(tour: Tour) -> None:
    console = f"{tour.service.environment['TILLWATCH_PUBLIC_URL']}/console"
    # aiohttp keeps cookies of a bare IP address only when told to.
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        with tour.timing("/sign-in"):
            [token] = re.findall(r'name="csrf" value="(\w+)"', await (await browser.get(f"{console}/sign-in")).text())
            fields = {"csrf": token, "key": tour.service.environment["TILLWATCH_ADMIN_TOKEN"]}
            await browser.post(f"{console}/sign-in", data=fields, allow_redirects=False)
        for page in _PAGES:
            with tour.timing(page):
                answer = await browser.get(console + tour.filled(page))
                text = await answer.text()
            if answer.status != 200 or "Sign out" not in text:
                raise BenchmarkError(f"{page} was answered {answer.status}, or not as to someone signed in.")
    paths = [tour.filled(page).partition("?")[0] for page in (*_PAGES, "/sign-in")]
    routes = (route for routes in exports("tillwatch.console.pages", "ROUTES") for route in routes)
    require_none_missed(route.path for route in routes if not any(map(route.path_regex.match, paths)))
