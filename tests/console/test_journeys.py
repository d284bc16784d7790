"""An operator's work, in the system's Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.browser import CHROMIUM, chromium, sign_in
from tests.console.client import Console
from tests.console.scene import stuck_capture
from tests.support.shop import Api

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A breach of the content security policy, a script's error or an alert fails the test."""
    complaints = []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page = context.new_page()
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    yield page
    context.close()
    assert complaints == []


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def send(page, button, fields):
    for label, text in fields.items():
        page.get_by_label(label).fill(text)
    with page.expect_navigation():
        page.get_by_role("button", name=button).click()


def test_a_merchant_is_onboarded_in_the_console_alone(service, sandbox, page):
    gateway = sandbox.merchant("stripe")
    account = gateway.account()
    sign_in(page, service.url, service.admin_token)

    follow(page, "New tenant")
    send(page, "Create tenant", {"Name": "Corner Bakery", "Tenant id": "bakery"})
    follow(page, "Connect a gateway")
    follow(page, "Stripe")
    send(page, "Connect account", {"API key": account["credentials"]["api_key"], "Gateway address": gateway.base_url})
    expect(page.get_by_text("payment_intent.succeeded")).to_be_visible()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    gateway.webhook_url = page.evaluate("navigator.clipboard.readText()")
    follow(page, "Add a secret")
    send(page, "Add secret", {"Webhook secret": account["webhook_secrets"][0]})
    follow(page, "Settings")
    follow(page, "Create a key")
    page.get_by_label("Role").select_option("app")
    send(page, "Create key", {"Name": "Web shop"})

    application = Api(f"{service.url}/v1/tenants/bakery", page.get_by_role("status").locator("code").inner_text())
    application.ok("PUT", "/orders/1001", {"amount": 1250, "currency": "GBP"})
    gateway.pay(1250, "GBP", reference="1001")
    assert set(gateway.deliver_new()) == {200}
    application.ok("GET", "/orders/1001", after_version=1, wait=30)
    follow(page, "Orders")
    expect(page.get_by_role("row", name="1001 Paid 12.50 GBP")).to_be_visible()


def test_a_stuck_capture_is_found_paused_forced_and_settles(service, shop, page):
    order = stuck_capture(shop)
    sign_in(page, service.url, shop.with_key("operator").token)
    expect(page.get_by_role("row", name=order)).to_contain_text("42.00 USD")

    follow(page, "Retry queue")
    follow(page, "Pause")
    send(page, "Pause capture", {"Reason": "The gateway is throttling us"})
    expect(page.get_by_text("When resumed")).to_be_visible()
    shop.until_intent(order, "capture", state="scheduled", paused=True)
    shop.gateway.faults.clear()
    assert shop.gateway.moved("capture") == []

    follow(page, "Force")
    page.get_by_label("Reason").fill("The limit was raised")
    page.get_by_role("button", name="Force capture").dblclick()
    expect(page.get_by_role("status")).to_contain_text("Forced.")

    shop.until_order(order, status="paid")
    page.goto(f"{service.url}/console/t/{shop.id}/orders/{order}")
    expect(page.get_by_text("Intent succeeded")).to_be_visible()
    expect(page.get_by_text("The gateway is throttling us")).to_be_visible()
    expect(page.get_by_text("The limit was raised")).to_have_count(1)
    assert shop.gateway.moved("capture") == [4200]


def test_a_call_is_found_and_paused_by_keyboard_alone(service, shop, page):
    order = stuck_capture(shop)
    sign_in(page, service.url, shop.with_key("operator").token)
    page.wait_for_load_state()

    def enter(text=""):
        page.keyboard.type(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")

    enter(f"/{order}")
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Pause")).to_be_focused()
    enter()
    expect(page.get_by_label("Reason")).to_be_focused()
    enter("No mouse")

    assert shop.intent(order, "capture")["paused"]


def test_every_page_fits_a_phone_and_follows_the_dark_setting(service, scene, page):
    pages = Console(service.url, scene.keys["admin"]).crawl(scene.home, "/t/")
    paths = {each.path: address for address, each in pages.items()}
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, service.url, service.admin_token)

    for address in [*paths.values(), *(f"/console/{each}" for each in ("", "flagged", "tenants", "search?q=shop"))]:
        page.goto(service.url + address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
