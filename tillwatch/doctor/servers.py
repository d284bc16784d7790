"""The settings, PostgreSQL and Redis."""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from urllib.parse import urlsplit

from msgspec import Struct
from redis.exceptions import AuthenticationError, RedisError

from migrations import runner
from operations.context import Context
from store.database import Statement
from tillwatch.dev.binaries import POSTGRES_OLDEST
from tillwatch.doctor.findings import Finding
from tillwatch.settings import Settings

_SKEW_SECONDS_MAX = 30
_CONNECTION_ADVICE = {
    "password": "Correct the user and password in TILLWATCH_DATABASE_URL; percent-encode any @ : / or # in them.",
    "pg_hba.conf": "Let this host and user in, in PostgreSQL's pg_hba.conf.",
    "does not exist": "Create it, or correct its name in TILLWATCH_DATABASE_URL.",
    "too many": "Raise max_connections, or use PgBouncer: each process opens up to 15 connections.",
    "permission denied": "Connect as the user that ran `tillwatch migrate`, who owns the tables.",
}


class _Postgres(Struct):
    version: int
    now: datetime
    backend: int
    read_only: bool
    encoding: str
    switched_off: list[str]


_postgres = Statement(
    """
    SELECT CAST(current_setting('server_version_num') AS int) / 10000 AS version, clock_timestamp() AS now,
           pg_backend_pid() AS backend, current_setting('transaction_read_only') = 'on' AS read_only,
           current_setting('server_encoding') AS encoding,
           ARRAY(SELECT name FROM unnest(ARRAY['fsync', 'full_page_writes', 'autovacuum']) AS name
                 WHERE current_setting(name) = 'off') AS switched_off""",
    _Postgres,
)


def check_settings(settings: Settings) -> Iterator[Finding]:
    yield Finding("settings", "ok", "Every setting is present and well formed.")
    if settings.gateway_timeout_seconds >= settings.lease_seconds:
        yield Finding(
            "settings",
            "warning",
            "A lease ends before a gateway call times out, so slow calls are cut short.",
            "Set TILLWATCH_LEASE_SECONDS to one and a half times TILLWATCH_GATEWAY_TIMEOUT_SECONDS.",
        )
    url = urlsplit(settings.public_url)
    if url.scheme != "https" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
        yield Finding(
            "settings",
            "warning",
            "The public URL is not HTTPS: keys would travel in the clear, and gateways may refuse it.",
            "Put a TLS proxy in front of the server, and set TILLWATCH_PUBLIC_URL to its address.",
        )


def database_failure(cause: str) -> Finding:
    advice = (each for sign, each in _CONNECTION_ADVICE.items() if sign in cause)
    otherwise = "Start PostgreSQL, or correct the host and port in TILLWATCH_DATABASE_URL."
    return Finding("database", "failure", cause, next(advice, otherwise))


async def check_database(context: Context, settings: Settings) -> AsyncIterator[Finding]:
    async with context.database.transaction() as connection:
        [server] = await _postgres(connection)
        skew = abs((datetime.now(UTC) - server.now).total_seconds())
        driver = (await connection.get_raw_connection()).driver_connection
        # A pooler makes up the process id that it gives a client.
        pooled = driver is not None and driver.info.backend_pid != server.backend
    yield _fitness(server)
    yield _durability(server)
    if "autovacuum" in server.switched_off:
        advice = "Set autovacuum = on in postgresql.conf, and reload."
        yield Finding("database", "warning", "autovacuum is off, so the queue slows with every event.", advice)
    if pooled and settings.prepared_statements:
        detail = (
            "A pooler or proxy stands before PostgreSQL. If it shares sessions, statements fail or lose their settings."
        )
        yield Finding("pooler", "warning", detail, "Set TILLWATCH_PREPARED_STATEMENTS=false for every process.")
    if skew > _SKEW_SECONDS_MAX:
        detail = f"This machine's clock and PostgreSQL's differ by {skew:.0f} s. Signatures are judged by the time."
        yield Finding("clock", "warning", detail, "Run NTP on both machines.")


def _fitness(server: _Postgres) -> Finding:
    if server.version < POSTGRES_OLDEST:
        advice = f"Upgrade to PostgreSQL {POSTGRES_OLDEST} or later."
        return Finding("database", "failure", f"PostgreSQL {server.version} is too old.", advice)
    if server.read_only:
        advice = "Point TILLWATCH_DATABASE_URL at the primary, and see that default_transaction_read_only is off."
        return Finding("database", "failure", "The database is read-only.", advice)
    if server.encoding != "UTF8":
        advice = "Dump it, and restore it into one made with: createdb --encoding UTF8 --template template0"
        return Finding("database", "failure", f"The database's encoding is {server.encoding}.", advice)
    return Finding("database", "ok", f"PostgreSQL {server.version} answers.")


def _durability(server: _Postgres) -> Finding:
    if unsafe := [name for name in server.switched_off if name != "autovacuum"]:
        detail = f"With {' and '.join(unsafe)} off, a power cut can lose acknowledged events and sent intents."
        advice = f"Set {' and '.join(f'{name} = on' for name in unsafe)} in postgresql.conf, and reload."
        return Finding("durability", "failure", detail, advice)
    return Finding("durability", "ok", "fsync and full_page_writes are on.")


async def check_schema(context: Context) -> Finding:
    async with context.database.transaction() as connection:
        standing = await connection.run_sync(runner.standing)
    if standing == "behind":
        return Finding("schema", "failure", "The schema is missing, or behind this release.", "Run: tillwatch migrate")
    if standing == "ahead":
        return Finding("schema", "warning", "A later release has migrated the schema.", "Upgrade this installation.")
    return Finding("schema", "ok", "The schema is up to date.")


async def check_redis(context: Context) -> Finding:
    try:
        # A write, since a replica or a full Redis answers a ping.
        await context.redis.set("tillwatch:doctor", 1, ex=1)
    except (RedisError, OSError) as error:
        cure = "Start Redis, or correct TILLWATCH_REDIS_URL."
        if isinstance(error, AuthenticationError):
            cure = "Correct the password in TILLWATCH_REDIS_URL."
        return Finding("redis", "failure", str(error), f"{cure} Meanwhile nothing is lost; work starts a second later.")
    return Finding("redis", "ok", "Redis takes writes.")
