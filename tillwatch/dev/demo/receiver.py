"""Stands in for an application that takes notifications."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tillwatch.dev.stack import HOST


class _Accepting(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(HTTPStatus.NO_CONTENT)
        self.end_headers()


@contextmanager
def receiving() -> Iterator[str]:
    """Yields its URL."""
    with ThreadingHTTPServer((HOST, 0), _Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/notifications"
        finally:
            server.shutdown()
