"""Putting a process together from its settings."""

import contextlib
import gc
import resource
from collections.abc import AsyncIterator

from sqlalchemy.exc import DBAPIError

from ledger.errors import Unavailable
from migrations import runner
from operations.context import Context
from operations.journal import Journal
from operations.viewing import Viewer
from runtime import logs, wakeups
from runtime.http import open_sessions
from store.database import Database
from tenants.directory import Directory
from tenants.sealing import Sealer
from tillwatch.settings import CannotStart, Settings


@contextlib.asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    database = Database(settings.database_url, prepare=settings.prepared_statements)
    try:
        yield database
    finally:
        await database.engine.dispose()


@contextlib.asynccontextmanager
async def open_context(settings: Settings) -> AsyncIterator[Context]:
    redis = wakeups.connect(settings.redis_url)
    waker, sealer = wakeups.Waker(redis), Sealer(settings.master_keys)
    async with open_database(settings) as database, open_sessions() as sessions:
        try:
            yield Context(
                database=database,
                redis=redis,
                sessions=sessions,
                sealer=sealer,
                timing=settings.timing,
                directory=Directory(database, sealer, settings.admin_token, settings.public_url),
                journal=Journal(database, settings.timing, waker.wake),
                viewer=Viewer(database, settings.timing),
                notify_allowed_networks=settings.notify_allowed_networks,
            )
        finally:
            await waker.flush()
            await redis.aclose(close_connection_pool=True)


async def check_schema(settings: Settings, *, migrate: bool = False) -> None:
    """A schema that is ahead is let through: during an upgrade, the last release runs on the new schema."""
    # A migration's script holds many statements, which cannot be prepared.
    settings = settings.model_copy(update={"prepared_statements": False})
    try:
        async with open_database(settings) as database, database.transaction(deadline=None) as connection:
            if migrate:
                await connection.run_sync(runner.upgrade)
            if await connection.run_sync(runner.standing) == "behind":
                raise CannotStart("The database's schema is behind this release. Run: tillwatch migrate")
    except Unavailable as error:
        raise CannotStart(f"Cannot use the database in TILLWATCH_DATABASE_URL: {cause_of(error)}") from None
    except DBAPIError as error:
        raise CannotStart(f"The database refused: {cause_of(error)}") from None


def cause_of(error: Unavailable | DBAPIError) -> str:
    """PostgreSQL's own words, in one line."""
    wrapped = error.__cause__ if isinstance(error, Unavailable) else error
    return str(getattr(wrapped, "orig", error)).partition("\n")[0]


def prepare_process(settings: Settings, *, objects_in_flight: int) -> None:
    """For the server and the worker, which hold many sockets and make many short-lived objects."""
    logs.configure(settings.log_level)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65_536) if hard_limit > 0 else 10_240, hard_limit))
    gc.freeze()
    # Below the work in hand, the collector would walk it again and again and find nothing to free.
    gc.set_threshold(objects_in_flight, 4, 20)
