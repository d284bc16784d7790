"""Here `shop` and `new_shop` live on services that run the tests' own launcher, with long leases and waits."""

from contextlib import contextmanager

import pytest

from tests.intents.lab import SLOW, LabShop
from tests.support.service import Service
from tillwatch.dev.redis import PrivateRedis

_LEVELS = {"no_keys": "no_keys"} | dict.fromkeys(
    ("no_lookup", "without_the_key", "without_the_retention_check"), "no_lookup"
)


@contextmanager
def _serving(postgres, directories):
    with PrivateRedis(directories.mktemp("redis")) as redis:
        service = Service(postgres.url, redis.url, directories.mktemp("lab"), "tests.intents.launcher", **SLOW)
        try:
            service.migrate()
            service.serve()
            yield service
        finally:
            service.close()
    assert "Traceback" not in service.logs(), service.logs()


@pytest.fixture(scope="package")
def lab(postgres, tmp_path_factory):
    with _serving(postgres, tmp_path_factory) as service:
        service.work()
        yield service


@pytest.fixture(scope="package")
def _server_alone(postgres, tmp_path_factory):
    with _serving(postgres, tmp_path_factory) as service:
        yield service


@pytest.fixture
def unmanned(_server_alone):
    """A service whose workers the test starts, and whose queue holds nothing of earlier tests."""
    running = len(_server_alone.processes)
    yield _server_alone
    for process in _server_alone.processes[running:]:
        process.crash()
    _server_alone.sql("DELETE FROM reads")


@pytest.fixture
def new_shop(request, sandbox):
    def make(gateway="stripe", on=None, **account):
        merchant = sandbox.merchant("stripe", _LEVELS.get(gateway, "full"))
        return LabShop(on or request.getfixturevalue("lab"), merchant, gateway=gateway, **account)

    return make
