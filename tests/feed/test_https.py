"""Notifications over TLS, to loopback servers with certificates of the test's own."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from standardwebhooks import Webhook

from tests.support.shop import Shop
from tests.support.waiting import until


def self_signed(path, address):
    """A server's TLS context, and its certificate as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.name)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, certificate


def test_a_change_is_posted_only_under_a_trusted_certificate_for_that_host(
    new_service, new_subscriber, sandbox, tmp_path, monkeypatch
):
    subscribers, certificates = {}, {}
    for name, address in {"sound": "127.0.0.1", "untrusted": "127.0.0.1", "misnamed": "127.0.0.2"}.items():
        tls, certificates[name] = self_signed(tmp_path / name, address)
        subscribers[name] = new_subscriber(tls)
    (tmp_path / "roots").write_bytes(certificates["sound"] + certificates["misnamed"])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots"))
    service = new_service(NOTIFY_ALLOWED_NETWORKS="127.0.0.1/32", LEASE_SECONDS=20)
    service.serve()
    service.work()
    shop = Shop(service, sandbox.merchant("stripe"))
    saved = {name: shop.ok("PUT", f"/subscriptions/{name}", {"url": each.url}) for name, each in subscribers.items()}

    order = shop.register()

    def first_error(name):
        [delivery] = until(lambda: shop.items(f"/subscriptions/{name}/deliveries"))
        return delivery["attempts"][0]["error"]

    assert [first_error(name) for name in subscribers] == [None, "tls_failed", "tls_failed"]
    [post], *others = (each.posts for each in subscribers.values())
    assert Webhook(saved["sound"]["secret"]).verify(post.body, post.headers)["data"]["order"] == order
    assert others == [[], []]
