"""Real servers and processes. Most tests share one service, each with tenants of its own."""

import itertools

import pytest

from sandbox import Sandbox
from tests.support.service import Service
from tests.support.shop import Shop
from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.redis import PrivateRedis

_REDIS_DATABASES = itertools.cycle(range(1, 16))


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with PrivatePostgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with PrivateRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox() as running:
        yield running


@pytest.fixture(scope="session")
def service(postgres, redis, tmp_path_factory):
    """One server and one worker. A test that stops, patches or adds a process uses `new_service`."""
    shared = Service(postgres.url, redis.url, tmp_path_factory.mktemp("service"))
    try:
        shared.migrate()
        shared.serve()
        shared.work()
        yield shared
    finally:
        shared.close()
    assert "Traceback" not in shared.logs(), shared.logs()


@pytest.fixture
def new_service(postgres, redis, tmp_path_factory):
    """Makes a migrated service with no process running yet."""
    made = []

    def make(postgres_url=None, redis_url=None, **settings):
        redis_url = redis_url or f"{redis.url}?db={next(_REDIS_DATABASES)}"
        made.append(Service(postgres_url or postgres.url, redis_url, tmp_path_factory.mktemp("service"), **settings))
        made[-1].migrate()
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def new_shop(service, sandbox):
    return lambda gateway="stripe", **account: Shop(service, sandbox.merchant(gateway), **account)


@pytest.fixture
def shop(new_shop):
    return new_shop()
