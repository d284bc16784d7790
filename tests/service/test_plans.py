"""Lookups stay lookups when a table has outgrown its statistics, or a plan that a connection has kept."""

import asyncio
import importlib
import pkgutil
import re

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.dialects.postgresql import asyncpg

import store
from store import books
from store.database import SESSION_SETTINGS, Database, Statement
from tests.support.service import ROOT

BUSY_TABLES = ("orders", "payments", "events", "reads", "audit", "intents", "attempts", "movement_times")
KEYS = re.compile(r"\((id|order_id|reference|short_reference|alias_of|subject|tag) = ")
ROWS_FETCHED = text("SELECT pg_stat_get_xact_tuples_returned(CAST('payments_pkey' AS regclass))")


@pytest.fixture
def admin(new_service):
    url = new_service().database_url
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
        for table in BUSY_TABLES:
            connection.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
        connection.url = url
        yield connection


def fill(admin, orders, tenants=1):
    admin.execute(f"SET benchmark.orders = {orders}; SET benchmark.tenants = {tenants}")
    admin.execute((ROOT / "benchmarks/harness/history.sql").read_text())


def statements():
    for module in pkgutil.iter_modules(store.__path__):
        for name, value in vars(importlib.import_module(f"store.{module.name}")).items():
            if isinstance(value, Statement):
                yield f"{module.name}.{name}", value


def nodes(plan):
    yield plan
    for child in plan.get("Plans", ()):
        yield from nodes(child)


def walks(admin, statement):
    """The scans that look for a key among all the rows of a tenant."""
    admin.execute("".join(f"SET {name} = '{value}';" for name, value in SESSION_SETTINGS.items()))
    compiled = statement.sql.compile(dialect=asyncpg.dialect())  # For its $1, $2.
    arguments = ", ".join("NULL" for _ in compiled.positiontup)
    admin.execute(f"DEALLOCATE ALL; PREPARE it AS {compiled}")
    [[explained]] = admin.execute(f"EXPLAIN (FORMAT JSON) EXECUTE it{arguments and f'({arguments})'}").fetchone()
    return [
        (node.get("Index Name"), node["Filter"])
        for node in nodes(explained["Plan"])
        if node.get("Relation Name") in BUSY_TABLES
        and KEYS.search(node.get("Filter", ""))
        and not KEYS.search(node.get("Index Cond", ""))
    ]


@pytest.mark.parametrize(("orders", "tenants"), [(0, 1), (1, 1), (60, 60)])
def test_no_statement_walks_a_tenant_for_a_key_on_the_statistics_of_a_tiny_installation(admin, orders, tenants):
    fill(admin, orders, tenants)
    admin.execute("ANALYZE")
    admin.execute(f"SET session_replication_role = replica; TRUNCATE activity_cursors, {', '.join(BUSY_TABLES)}")
    fill(admin, 5000)

    found = {name: walks(admin, statement) for name, statement in statements()}

    assert "books.load" in found
    assert {name: scans for name, scans in found.items() if scans} == {}


def test_a_plan_made_on_an_empty_table_is_dropped_once_that_has_grown(admin):
    async def rows_walked(database):
        async with database.transaction() as connection:
            before = await connection.scalar(ROWS_FETCHED)
            await books.progress(connection, orders=[("t0", "order-00000002")])
            return await connection.scalar(ROWS_FETCHED) - before

    async def run():
        database = Database(admin.url)
        await rows_walked(database)
        fill(admin, 5000)
        admin.execute("SELECT pg_stat_force_next_flush()")
        async with asyncio.timeout(10):
            while (walked := await rows_walked(database)) > 1:
                pass
        await database.engine.dispose()
        return walked

    fill(admin, 0)  # Its first temporary table would drop every session's plans.
    assert walks(admin, books.progress)
    assert asyncio.run(run()) <= 1
