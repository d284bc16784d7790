"""A proxy between two Unix sockets that cuts a PostgreSQL connection in the middle of a commit.

It is a process of its own, so that the campaign's load does not slow every statement. A line of input names a cut,
and the same line comes back once that cut has been made.
"""

import asyncio
import sys
from contextlib import suppress

import uvloop

# What the client's message holds, and whether PostgreSQL gets it. Webhooks are stored by one statement with no COMMIT.
CUTS = {
    "cut_before_commit": (b"COMMIT\0", False),
    "cut_after_commit": (b"COMMIT\0", True),
    "cut_after_storing_events": (b'"size":', True),
}


class Proxy:
    def __init__(self, upstream: str) -> None:
        self._upstream = upstream
        self.armed: str | None = None

    async def serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            from_server, to_server = await asyncio.open_unix_connection(self._upstream)
            due: list[str] = []
            await asyncio.gather(self._requests(from_client, to_server, due), _answers(from_server, to_client, due))
        to_client.close()

    async def _requests(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, due: list[str]) -> None:
        while data := await _read(reader, writer):
            if self.armed and CUTS[self.armed][0] in data:
                cut, self.armed = self.armed, None
                due.append(cut)
                if not CUTS[cut][1]:
                    break
            writer.write(data)
        writer.close()


async def _answers(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, due: list[str]) -> None:
    while (data := await _read(reader, writer)) and not due:
        writer.write(data)
    writer.close()
    for cut in due:
        print(cut, flush=True)


async def _read(reader: asyncio.StreamReader, destination: asyncio.StreamWriter) -> bytes:
    """Empty once either side has gone."""
    try:
        data = await reader.read(1 << 18)
    except OSError:
        return b""
    return b"" if destination.is_closing() else data


async def main(listen: str, upstream: str) -> None:
    proxy, commands = Proxy(upstream), asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
    await asyncio.start_unix_server(proxy.serve, listen)
    print("listening", flush=True)
    async for line in commands:
        proxy.armed = line.decode().strip() or None


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
