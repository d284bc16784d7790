"""An application's notification endpoint, on loopback."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def change(self):
        return json.loads(self.body)["data"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        post = Post(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.posts.append(post)
        self.server.awake.wait(60)
        with contextlib.suppress(OSError):
            self.send_response(self.server.answer(post))
            self.send_header("Location", self.server.redirect_to)
            self.send_header("Content-Length", str(self.server.answer_bytes))
            self.end_headers()
            for _ in range(self.server.answer_bytes // 1024):
                self.server.bytes_sent += self.wfile.write(b"x" * 1024)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Subscriber(ThreadingHTTPServer):
    """`answer` gives a post's status. While `awake` is clear, posts are taken and left unanswered."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.posts = []
        self.connections = self.answer_bytes = self.bytes_sent = 0
        self.answer = lambda post: 200
        self.redirect_to = self.url
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def handle_error(self, *_):
        pass  # The sender hung up.

    def until_posts(self, count):
        until(lambda: len(self.posts) >= count)
        return self.posts

    def close(self):
        self.awake.set()
        self.shutdown()
        self.server_close()
