import pytest

from sandbox import Sandbox


@pytest.fixture(scope="module")
def stub():
    with Sandbox() as running:
        yield running
