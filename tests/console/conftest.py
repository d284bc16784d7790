import pytest

from tests.console.client import Console
from tests.console.scene import Scene
from tests.support.service import Service


@pytest.fixture(scope="package")
def service(postgres, redis, tmp_path_factory):
    """Apart from the other tests' service, since the console shows every tenant, and may notify on loopback."""
    directory = tmp_path_factory.mktemp("console")
    ours = Service(postgres.url, f"{redis.url}?db=15", directory, NOTIFY_ALLOWED_NETWORKS="127.0.0.1/32")
    try:
        ours.migrate()
        ours.serve()
        ours.work()
        yield ours
    finally:
        ours.close()
    assert "Traceback" not in ours.logs(), ours.logs()


@pytest.fixture(scope="package")
def scene(service, sandbox):
    """Only to be looked at."""
    return Scene(service, sandbox)


@pytest.fixture
def owner(service):
    return Console(service.url, service.admin_token)
