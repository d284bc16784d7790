"""The database and outbound HTTP, when the other end misbehaves."""

import asyncio
import os
import signal
import time

import pytest
from aiohttp import web
from msgspec import Struct

from ledger.errors import Unavailable
from runtime import http
from store import directory
from store.database import Database, Statement


class Backend(Struct):
    pid: int


def with_database(service, work):
    async def run():
        database = Database(service.database_url)
        try:
            return await work(database)
        finally:
            await database.engine.dispose()

    return asyncio.run(run())


def test_a_running_process_survives_a_migration_that_adds_a_column(new_service):
    service = new_service()
    service.sql("INSERT INTO tenants (id, name) VALUES ('a', 'A')")

    async def work(database):
        await database.run(directory.tenant, tenant="a")
        service.sql("ALTER TABLE tenants ADD later text")
        with pytest.raises(Unavailable):
            await database.run(directory.tenant, tenant="a")
        return await database.run(directory.tenant, tenant="a")

    assert [row.name for row in with_database(service, work)] == ["A"]


def test_a_frozen_database_connection_is_given_up(service):
    which = Statement("SELECT pg_backend_pid() AS pid", Backend)

    async def work(database):
        [frozen] = await database.run(which)
        os.kill(frozen.pid, signal.SIGSTOP)
        asyncio.get_running_loop().call_later(1, os.kill, frozen.pid, signal.SIGCONT)
        with pytest.raises(Unavailable):
            async with database.transaction(deadline=0.2) as connection:
                await which(connection)
        await asyncio.sleep(1)
        return await database.run(which)

    assert len(with_database(service, work)) == 1


def call(body, **line):
    """What a request gives, and how many the server saw."""
    seen = []

    async def answer(request):
        seen.append(request)
        return web.Response(body=body)

    async def run():
        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            async with http.open_sessions() as sessions:
                url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
                return (await http.Line(sessions, 30, **line).request("POST", url, {})).body
        except (http.NotSent, http.NoAnswer) as error:
            return type(error)
        finally:
            await runner.cleanup()

    return asyncio.run(run()), len(seen)


def test_a_call_whose_lease_is_gone_is_known_not_to_have_left():
    assert call(b"{}", lease_until=time.monotonic() - 1) == (http.LeaseLapsed, 0)


def test_an_answer_is_read_whole_up_to_the_limit_and_no_further():
    assert call(b"x" * (1 << 20)) == (b"x" * (1 << 20), 1)
    assert call(b"x" * (http.REPLY_BYTES_MAX + (1 << 20))) == (http.NoAnswer, 1)
