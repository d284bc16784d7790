"""Signing in and out, cookies, and forms from elsewhere."""

import base64

import pytest

from tenants.access import digest
from tests.console.client import Console
from tests.support.service import free_port
from tests.support.shop import Api
from tests.support.waiting import until

SIGN_IN = "/console/sign-in"


def test_signing_in_leads_to_the_page_that_was_asked_for(service, shop):
    console = Console(service.url)
    asked = console.get(f"/t/{shop.id}/orders", status="paid")
    assert asked.path == SIGN_IN

    page = console.post(asked.response.url.removeprefix(service.url), asked.fields | {"key": f" {shop.token}\n"})

    assert page.response.url == console.address(f"/t/{shop.id}/orders?status=paid")


@pytest.mark.parametrize("elsewhere", ["https://shop.example/", "//shop.example/", "/v1/tenants", "/console/../v1"])
def test_signing_in_never_leads_out_of_the_console(service, elsewhere):
    console = Console(service.url)
    fields = console.get("/sign-in").fields | {"key": service.admin_token}

    answer = console.post("/sign-in", fields, params={"next": elsewhere}, allow_redirects=False)

    assert answer.response.headers["location"] == "/console/"


@pytest.mark.parametrize("key", ["twk_shop.wrong", "", "ключ\0"])
def test_a_wrong_key_is_refused(service, key):
    page = Console(service.url).submit("/sign-in", key=key)

    assert (page.status, page.invalid, page.fields["key"]) == (401, ["key"], "")


def test_the_cookie_is_hidden_from_scripts_and_holds_no_key(service, shop):
    key = shop.with_key("read").token
    console = Console(service.url)

    answer = console.submit("/sign-in", key=key).response.history[0]

    flags = set(answer.headers["set-cookie"].lower().split("; ")[1:])
    assert flags == {"httponly", "path=/console", "samesite=lax"}
    cookie = answer.cookies["tillwatch_session"]
    held = cookie.encode() + base64.urlsafe_b64decode(cookie + "==")
    assert not any(each.encode() in held for each in (key, digest(key), shop.id))


def test_a_session_works_on_another_server_until_it_is_signed_out(service, shop):
    other = service.serve(free_port(), PUBLIC_URL="https://tillwatch.example")
    here, there = Console(service.url, shop.with_key("read").token), Console(other.url)
    assert "Secure" in there.get("/sign-in").response.headers["set-cookie"]
    there.session.cookies.update(here.session.cookies.get_dict())
    assert there.get("/").path == f"/console/t/{shop.id}"

    here.post("/sign-out", here.get("/").forms[1])

    assert there.get("/").path == SIGN_IN
    other.crash()


def test_a_revoked_key_is_signed_out(service, shop):
    key = shop.ok("POST", "/keys", {"name": "night shift", "role": "operator"})
    console = Console(service.url, key["key"])
    form = console.get(f"/t/{shop.id}/queue/pause").fields

    shop.ok("DELETE", f"/keys/{key['id']}")

    until(lambda: console.get("/").path == SIGN_IN)
    assert console.post(f"/t/{shop.id}/queue/pause", form | {"reason": "late"}).path == SIGN_IN
    assert "intents.paused" not in [each["action"] for each in shop.items("/audit")]


def test_an_expired_session_is_signed_out_and_cleared_away(service, owner):
    [row] = service.sql(
        "UPDATE console_sessions SET expires_at = now()"
        " WHERE expires_at = (SELECT max(expires_at) FROM console_sessions) RETURNING id"
    )

    assert owner.get("/").path == SIGN_IN
    until(lambda: not service.sql("SELECT id FROM console_sessions WHERE id = %s", row["id"]))


@pytest.mark.parametrize("cookie", ["x", "AAAA", "A" * 200, "%%%"])
def test_a_damaged_cookie_is_signed_out(service, cookie):
    console = Console(service.url)
    console.session.cookies["tillwatch_session"] = cookie

    assert console.get("/").path == SIGN_IN


def test_a_form_needs_its_own_sessions_token_and_site(service, shop, owner):
    path = f"/t/{shop.id}/queue/pause"
    fields = owner.get(path).fields | {"reason": "a test"}
    anothers = Console(service.url, service.admin_token).get(path).fields["csrf"]

    refused = [
        owner.post(path, fields | {"csrf": ""}),
        owner.post(path, fields | {"csrf": anothers}),
        owner.post(path, fields, headers={"Sec-Fetch-Site": "same-site"}),
        owner.post("/sign-out", {}),
        Console(service.url).post("/sign-in", {"key": service.admin_token, "csrf": ""}),
    ]

    assert [page.status for page in refused] == [403] * 5
    assert "intents.paused" not in [each["action"] for each in shop.items("/audit")]
    assert owner.post(path, fields).status == 200


def test_the_cookie_does_not_open_the_api(service, owner):
    cookie = owner.session.cookies["tillwatch_session"]

    assert Api(service.url, cookie).get("/v1/tenants").status_code == 401
    assert owner.session.get(f"{service.url}/v1/tenants", cookies={"tillwatch_session": cookie}).status_code == 401
