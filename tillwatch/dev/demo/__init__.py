"""The demo: two tenants on the sandbox, driven through the public API."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from sandbox import Merchant, Sandbox
from tillwatch.dev.demo import exhibits, scenes
from tillwatch.dev.demo.keeping import kept
from tillwatch.dev.demo.receiver import receiving
from tillwatch.dev.demo.shop import Api, Shop


@contextmanager
def running(url: str, admin_token: str, token_path: Path) -> Iterator[None]:
    """Plays the demo, and keeps the sandbox answering until the block ends."""
    api = Api(url, admin_token)
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox())
        receiver_url = stack.enter_context(receiving())

        def open_shop(tenant: str, name: str, currency: str, gateway: str) -> Shop:
            merchant = stack.enter_context(kept(sandbox.merchant(gateway), token_path.with_name(f"{tenant}.json")))
            shop = Shop(api, tenant, name, currency, merchant)
            shop.open()
            shop.call("PUT", "/subscriptions/storefront", {"url": receiver_url})
            return shop

        books = open_shop("demo-books", "Demo Books", "USD", "stripe")
        bikes = open_shop("demo-bikes", "Demo Bikes", "EUR", "checkout")
        _play(books, bikes)
        _stage(books, bikes, sandbox.merchant("stripe"))
        for shop in (books, bikes):
            shop.gateway.deliver_new()
            shop.gateway.auto_deliver = True
        _invite(url, token_path, books, bikes)
        yield


def _play(books: Shop, bikes: Shop) -> None:
    click.secho("\nTwo tenants on stub gateways. Each outcome is checked against the gateway's books.", bold=True)
    for title, scene, shop in (
        ("An order paid", scenes.order_paid, books),
        ("A duplicate fenced", scenes.duplicate_fenced, bikes),
        ("A forgery refused", scenes.forgery_refused, books),
        ("Events out of order", scenes.events_out_of_order, books),
        ("A refund settles late", scenes.refund_settles_late, books),
        ("An answer lost", scenes.answer_lost, bikes),
    ):
        _tell(title, shop, scene(shop))


def _stage(books: Shop, bikes: Shop, outlet: Merchant) -> None:
    click.secho("\nLeft for an operator to find", bold=True)
    exhibits.ordinary_trade(books)
    _tell("A dispute", books, exhibits.dispute(books))
    _tell("An amount mismatch", books, exhibits.amount_mismatch(books))
    _tell("An unmatched event", books, exhibits.unmatched_event(books))
    _tell("A declined refund", books, exhibits.declined_refund(books))
    _tell("A paused refund", bikes, exhibits.paused_refund(bikes))
    _tell("Failing signatures", bikes, f"account {exhibits.failing_signatures(bikes, outlet)}")
    _tell("A stuck capture", books, f"{exhibits.stuck_capture(books)}: once it needs review, force it and it settles")


def _tell(title: str, shop: Shop, outcome: str) -> None:
    click.echo(f"  {title:<22} {shop.id}  {outcome}")


def _invite(url: str, token_path: Path, books: Shop, bikes: Shop) -> None:
    token = f"cat {shlex.quote(str(token_path))}"
    click.secho("\nAsk it yourself, from another terminal", bold=True)
    for path in (
        f"{books.path}/orders/{books.items('/orders?status=paid&limit=1')[0]['id']}",
        f"{books.path}/intents?state=pending",
        f"{bikes.path}/events?limit=3",
    ):
        click.echo(f'  curl -sS --noproxy "*" -H "Authorization: Bearer $({token})" {shlex.quote(url + path)}')
    click.echo(f"\nSign in at {url}/console with the token from: {token}\nStill serving. Ctrl-C stops it.")
