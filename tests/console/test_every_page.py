"""What must hold on every page that a link leads to."""

import re

import pytest

from tests.console.client import Console
from tests.console.scene import MARKUP

OPERATORS_FORMS = {"pause", "resume", "force", "cancel", "resolve", "overpaid", "replay", "redeliver"}
ADMINS_FORMS = {
    "new-account", "edit", "credentials", "add-secret", "retire-secrets", "new-key", "revoke", "new-subscription",
    "delete",
}  # fmt: skip


@pytest.fixture(scope="module")
def pages(service, scene):
    return Console(service.url, scene.keys["admin"]).crawl(scene.home, "/t/")


def forms_among(pages):
    return {address: page for address, page in pages.items() if ("form", "card fields") in kinds_of_tag(page)}


def kinds_of_tag(page):
    return {(tag, named.get("class")) for tag, named in page.tags}


def name_of(page):
    return page.path.rpartition("/")[2]


def test_an_admin_reaches_every_form(pages):
    assert {page.status for page in pages.values()} == {200}
    assert {name_of(page) for page in forms_among(pages).values()} == OPERATORS_FORMS | ADMINS_FORMS


@pytest.mark.parametrize(("role", "allowed"), [("read", set()), ("app", set()), ("operator", OPERATORS_FORMS)])
def test_a_role_is_offered_only_its_forms_and_refused_the_rest(service, scene, pages, role, allowed):
    console = Console(service.url, scene.keys[role])

    seen = console.crawl(scene.home, "/t/")

    assert {page.status for page in seen.values()} == {200}
    assert {name_of(page) for page in forms_among(seen).values()} == allowed
    ours = {"csrf": seen[scene.home].fields["csrf"], "reason": "a test"}
    for address, page in forms_among(pages).items():
        if name_of(page) not in allowed:
            assert (console.get(address).status, console.post(address, page.fields | ours).status) == (403, 403)


def test_another_tenants_pages_do_not_exist(service, scene, pages, shop):
    console = Console(service.url, shop.with_key("admin").token)
    ours = {"csrf": console.get("/").fields["csrf"], "reason": "a test"}

    assert {console.get(address).status for address in pages} == {404}
    assert {console.post(address, page.fields | ours).status for address, page in forms_among(pages).items()} == {404}
    assert {console.get(path).status for path in ("/flagged", "/tenants", "/new-tenant", "/settings", "/new-key")} == {
        403
    }
    assert "Nothing matches" in console.get("/search", q=scene.payment).text


def test_nothing_is_shown_before_signing_in(service, pages):
    stranger = Console(service.url)

    assert {stranger.get(address).path for address in [*pages, "/", "/tenants"]} == {"/console/sign-in"}


def test_outside_text_stays_text(scene, pages, owner):
    shown = [
        *pages.values(),
        owner.get("/"),
        owner.get("/flagged"),
        owner.get("/search", q=MARKUP),
        owner.get("/search", q=scene.odd),
    ]

    assert sum(MARKUP in page.text for page in shown) > 10
    for page in shown:
        assert [named["src"] for tag, named in page.tags if tag in ("script", "img")] == [
            "/console/static/console.js",
            "/console/static/icon.svg",
        ]
        assert not [name for _, named in page.tags for name in named if re.fullmatch("on.*|style", name)]


def test_no_page_shows_a_secret(scene, pages):
    assert not [address for address, page in pages.items() if any(each in page.html for each in scene.secrets)]


def test_every_answer_forbids_inline_code_framing_and_caching(service, pages, owner):
    for page in [*pages.values(), owner.get("/no-such-page"), Console(service.url).get("/sign-in")]:
        policy = page.response.headers["content-security-policy"]
        assert set(re.findall(r" ([^ ;]+)(?:;|$)", policy)) == {"'none'", "'self'"}
        assert {"default-src 'none'", "frame-ancestors 'none'"} < set(policy.split("; "))
        assert page.response.headers["cache-control"] == "no-store"


def test_a_bad_address_gets_a_page_that_says_so(scene, owner):
    answers = {
        "/orders/none": 404,
        "/orders/%00": 404,
        "/orders/%ff": 404,
        "/orders?status=lost": 422,
        "/orders?cursor=x": 422,
        f"/orders/{scene.paid}?cursor=x": 422,
        f"/orders/{scene.paid}/intents/none/force": 404,
        "/queue?view=x": 422,
        "/audit?cursor=WzFd": 422,
        "/event": 404,
        "/event?account=main&id=none": 404,
        "/accounts/none": 404,
        "/notifications?subscription=none": 404,
        "/search?q=%00": 422,
        "?span=year": 422,
        "?done=%00": 422,
        "-gone": 404,
        "/no/such/page": 404,
    }

    pages = {path: owner.get(scene.home + path) for path in answers}

    assert {path: page.status for path, page in pages.items()} == answers
    assert all("Go to the overview" in page.text for page in pages.values())


def test_a_new_tenant_is_told_what_to_do_on_each_page(owner):
    owner.submit("/new-tenant", id="bare", name="Bare")

    pages = owner.crawl("/t/bare", "/t/bare")

    assert {page.status for page in pages.values()} == {200}
    for path in ("", "/orders", "/queue", "/events", "/notifications", "/settings"):
        assert ("div", "card empty") in kinds_of_tag(owner.get(f"/t/bare{path}"))
