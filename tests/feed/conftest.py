import pytest

from tests.feed.subscriber import Subscriber
from tests.support.service import Service, free_port
from tests.support.shop import Api, Shop


@pytest.fixture(scope="package")
def pair(postgres, redis, tmp_path_factory):
    """Two servers and two workers, which may notify 127.0.0.1."""
    service = Service(
        postgres.url, redis.url + "?db=15", tmp_path_factory.mktemp("pair"), NOTIFY_ALLOWED_NETWORKS="127.0.0.1/32"
    )
    try:
        service.migrate()
        service.servers = [service.serve(), service.serve(free_port())]
        service.workers = [service.work(), service.work()]
        yield service
    finally:
        service.close()
    assert "Traceback" not in service.logs(), service.logs()


@pytest.fixture
def new_shop(pair, sandbox):
    return lambda gateway="stripe", **account: Shop(pair, sandbox.merchant(gateway), **account)


@pytest.fixture
def root(pair):
    return Api(pair.url + "/v1", pair.admin_token)


@pytest.fixture
def new_subscriber():
    made = []
    yield lambda tls=None: made.append(Subscriber(tls)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def subscriber(new_subscriber):
    return new_subscriber()
