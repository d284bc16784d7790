import contextlib

import pytest

from tests.support.service import Service
from tests.support.shop import Shop


@pytest.fixture(scope="session")
def confined(postgres, redis, tmp_path_factory):
    """A capped server that can call nobody. It never gets a worker, which would call the URLs that tests make up."""
    service = Service(postgres.url, f"{redis.url}?db=15", tmp_path_factory.mktemp("confined"))
    with contextlib.closing(service):
        service.migrate()
        service.server = service.serve(launcher="tests.bad_input.confined")
        yield service
        assert service.server.poll() is None, service.logs()[-2000:]
    assert [line for line in service.logs().splitlines() if "Traceback" in line] == []


@pytest.fixture
def new_shop(confined, sandbox):
    return lambda gateway="stripe": Shop(confined, sandbox.merchant(gateway))
