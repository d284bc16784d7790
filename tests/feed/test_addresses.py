"""The address guard: as a pure function, and against a loopback server of the test's own."""

import asyncio
import select
import socket
from ipaddress import ip_network

import pytest

from runtime.addresses import may_reach
from runtime.posting import open_guarded_session, post
from tests.support.shop import Shop, refusal
from tests.support.waiting import until

NOT_PUBLIC = """
    127.0.0.1 127.255.0.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.0.1 169.254.169.254 100.64.0.1
    192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff0e::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1
    64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1
"""
LOOPBACK = [ip_network("127.0.0.1/32")]


def send(url, allowed):
    async def run():
        async with open_guarded_session(allowed) as session:
            return await post(session, url, {}, b"{}", 20)

    return asyncio.run(run())


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_reach(address, [])


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_a_public_address_passes(address):
    assert may_reach(address, [])


def test_an_allowed_network_opens_only_itself():
    allowed = [ip_network("10.1.0.0/16"), ip_network("fd00:1::/32")]
    addresses = ["10.1.2.3", "::ffff:10.1.2.3", "fd00:1::9", "10.2.0.1", "fd00:2::9", "127.0.0.1"]

    assert [may_reach(each, allowed) for each in addresses] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0x7f.0.0.1", "2130706433", "127.1"])
def test_no_spelling_of_loopback_opens_a_connection(subscriber, host):
    status, error = send(subscriber.url.replace("127.0.0.1", host), [])

    assert (status, subscriber.connections) == (None, 0)
    assert error in ("address_not_allowed", "invalid_url")


def test_a_name_is_reached_only_at_its_allowed_addresses(subscriber, monkeypatch):
    url, port = subscriber.url.replace("127.0.0.1", "localhost"), subscriber.server_port
    with socket.create_server(("127.0.0.2", port)) as barred:
        found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port)) for host in ("127.0.0.2", "127.0.0.1")]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)

        assert send(url, LOOPBACK) == (200, None)
        assert send(url, []) == (None, "address_not_allowed")
        assert select.select([barred], [], [], 0)[0] == []


def test_a_redirect_is_not_followed(subscriber, new_subscriber):
    target = new_subscriber()
    subscriber.answer, subscriber.redirect_to = lambda _: 307, target.url

    assert send(subscriber.url, LOOPBACK) == (307, "redirected")
    assert target.connections == 0


def test_a_huge_answer_is_not_read(subscriber):
    subscriber.answer_bytes = 256 << 20

    assert send(subscriber.url, LOOPBACK) == (200, None)
    assert subscriber.bytes_sent < 32 << 20


def test_by_default_a_tenant_cannot_notify_loopback(service, sandbox, subscriber):
    shop = Shop(service, sandbox.merchant("stripe"))
    by_name = subscriber.url.replace("127.0.0.1", "localhost")

    assert refusal(shop.put("/subscriptions/app", {"url": subscriber.url})) == (422, "address_not_allowed")
    shop.ok("PUT", "/subscriptions/app", {"url": by_name, "max_attempts": 1})
    shop.register()

    [delivery] = until(lambda: shop.items("/subscriptions/app/deliveries", state="failed"))
    assert delivery["attempts"][0]["error"] == "address_not_allowed"
    assert subscriber.connections == 0
