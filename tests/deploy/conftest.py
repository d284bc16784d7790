import pytest

from tillwatch.dev.postgres import PrivatePostgres


@pytest.fixture(scope="session")
def spare_postgres(tmp_path_factory):
    """A second cluster, with fsync off."""
    with PrivatePostgres(tmp_path_factory.mktemp("spare"), {"fsync": "off"}) as server:
        yield server
