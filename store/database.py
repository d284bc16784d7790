"""Connections, and statements that give typed rows."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import msgspec
import psycopg
import structlog
from sqlalchemy import CursorResult, event, exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from ledger.errors import Unavailable
from store.plans import Plans

Row = TypeVar("Row")
Connection = AsyncConnection

log = structlog.get_logger()

SESSION_SETTINGS = {
    # A frozen process loses its locks this soon.
    "idle_in_transaction_session_timeout": "5s",
    "statement_timeout": "30s",
    "timezone": "UTC",
    # Every statement here is a set of index lookups. A plan made while a table was empty must not scan it later.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
_CONNECTION_DEFAULTS = {
    "application_name": "tillwatch",
    "connect_timeout": 5,
    "tcp_user_timeout": 15000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# A server that is frozen enforces no statement_timeout, and one stuck batch would hold up all those behind it.
_DEADLINE_SECONDS = 35.0
# A prepared statement whose table a migration has changed, and a server that a failover has made read-only.
_STALE_CONNECTION_STATES = ("0A000", "25006")
_SCALARS = (str, int, float, bytes, datetime, timedelta, type(None))


class Statement(Generic[Row]):
    """A parameter that is no scalar goes as one JSON value, which is how a whole batch fits in one statement."""

    def __init__(self, sql: str, row: type[Row]) -> None:
        self.sql = text(sql)
        self._rows = list[row]  # type: ignore[valid-type]

    async def __call__(self, connection: Connection, /, **parameters: object) -> list[Row]:
        bound = {name: value if isinstance(value, _SCALARS) else _json(value) for name, value in parameters.items()}
        result = await connection.execute(self.sql, bound)
        return self._typed(result) if result.returns_rows else []

    def _typed(self, result: CursorResult[Any]) -> list[Row]:
        names = list(result.keys())
        rows: list[Row] = msgspec.convert([dict(zip(names, row, strict=True)) for row in result.all()], self._rows)
        return rows


class JsonStatement(Statement[Row]):
    """Its one value is the text of a JSON array of its rows, which spares the busiest statements a conversion."""

    def _typed(self, result: CursorResult[Any]) -> list[Row]:
        rows: list[Row] = msgspec.json.decode(result.scalar_one() or "[]", type=self._rows)
        return rows


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _settings_sql(*, local: bool) -> str:
    settings = ", ".join(f"set_config('{name}', '{value}', {local})" for name, value in SESSION_SETTINGS.items())
    # An acknowledged event must be on disk, whatever the server's default. A stronger level is left alone.
    return f"""
        SELECT {settings}, CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', {local}) END"""


_FOR_THIS_TRANSACTION = text(_settings_sql(local=True))


def _configure(connection: Any, _record: object) -> None:
    connection.cursor().execute(_settings_sql(local=False))
    connection.commit()


async def _configure_transaction(connection: Connection) -> None:
    await connection.execute(_FOR_THIS_TRANSACTION)


def _reconnect_if_stale(context: Any) -> None:
    if getattr(context.original_exception, "sqlstate", None) in _STALE_CONNECTION_STATES:
        context.is_disconnect = True


class Database:
    """Without `prepare`, nothing is kept in the session: a pooler may give each transaction another."""

    def __init__(self, url: str, *, prepare: bool = True, pool_size: int = 10) -> None:
        options = _CONNECTION_DEFAULTS | psycopg.conninfo.conninfo_to_dict(url)
        self.engine = create_async_engine(
            "postgresql+psycopg://",
            connect_args=options | {"prepare_threshold": 0 if prepare else None, "client_encoding": "utf8"},
            isolation_level="AUTOCOMMIT",
            json_deserializer=msgspec.json.decode,
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=pool_size,
            max_overflow=5,
            pool_timeout=5,
            pool_use_lifo=True,
        )
        event.listen(self.engine.sync_engine, "handle_error", _reconnect_if_stale)
        self._has_session = prepare
        if self._has_session:
            event.listen(self.engine.sync_engine, "connect", _configure)
        self._make_ready = Plans().refresh if self._has_session else _configure_transaction
        self._transactional = self.engine.execution_options(isolation_level="READ COMMITTED")

    def transaction(self, deadline: float | None = _DEADLINE_SECONDS) -> AbstractAsyncContextManager[Connection]:
        return _guarded(self._transactional.begin(), deadline, self._make_ready)

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        """For one statement, which commits by itself."""
        if not self._has_session:
            return self.transaction()
        return _guarded(self.engine.connect(), _DEADLINE_SECONDS, self._make_ready)

    async def run(self, statement: Statement[Row], /, **parameters: object) -> list[Row]:
        async with self.connect() as connection:
            return await statement(connection, **parameters)


@asynccontextmanager
async def _guarded(
    opening: AbstractAsyncContextManager[Connection],
    deadline: float | None,
    make_ready: Callable[[Connection], Awaitable[None]],
) -> AsyncIterator[Connection]:
    try:
        async with asyncio.timeout(deadline), opening as connection:
            await make_ready(connection)
            yield connection
    except (exc.DBAPIError, exc.TimeoutError, TimeoutError) as error:
        if isinstance(error, exc.DBAPIError) and not _is_passing(error):
            raise
        log.warning("database unavailable", error=str(getattr(error, "orig", error)).partition("\n")[0] or "timed out")
        raise Unavailable("database_unavailable", "The database is not answering. Try again.") from error


def _is_passing(error: exc.DBAPIError) -> bool:
    too_big = str(getattr(error.orig, "sqlstate", "")).startswith("54")
    return error.connection_invalidated or (isinstance(error, exc.OperationalError) and not too_big)
