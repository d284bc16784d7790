"""A Redis or Valkey of one's own."""

import signal
from pathlib import Path

from redis import Redis, RedisError

from tillwatch.dev.binaries import find_redis
from tillwatch.dev.server import PrivateServer


class PrivateRedis(PrivateServer):
    name = "redis"
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"unix://{self._socket}"

    @property
    def _socket(self) -> Path:
        return self._sockets / "redis.sock"

    def _launch(self) -> None:
        self._data.mkdir(mode=0o700, exist_ok=True)
        listen = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "600"]
        self.child.start([find_redis(), *listen, "--save", "", "--appendonly", "yes"], cwd=self._data)

    def _answers(self) -> bool:
        try:
            with Redis(unix_socket_path=str(self._socket), socket_timeout=5) as client:
                return bool(client.ping())
        except RedisError:
            return False
