import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue

import pytest
import stripe

from sandbox import Sandbox


@pytest.fixture(scope="module")
def stub():
    with Sandbox() as running:
        yield running


@pytest.fixture
def m(stub):
    return stub.merchant("stripe")


@pytest.fixture
def sdk_for():
    def make(merchant, key=None, timeout=10, **options):
        return stripe.StripeClient(
            key or merchant.api_key,
            base_addresses={"api": merchant.base_url},
            max_network_retries=0,
            http_client=stripe.RequestsClient(timeout=timeout),
            **options,
        )

    return make


@pytest.fixture
def sdk(m, sdk_for):
    return sdk_for(m).v1


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def endpoint():
    """Receives webhooks. It answers with `statuses` in turn, and then with 200."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.statuses = Queue(), []
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
