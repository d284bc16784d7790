"""`serve` and `worker` refuse to start on what they cannot work with."""

import pytest

from tests.support.service import Service


@pytest.fixture(scope="module")
def unmigrated(postgres, redis, tmp_path_factory):
    return Service(postgres.url, redis.url, tmp_path_factory.mktemp("unmigrated"))


@pytest.mark.parametrize("command", ["serve", "worker"])
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "schema is behind this release. Run: tillwatch migrate"),
        ({"MASTER_KEYS": ""}, "TILLWATCH_MASTER_KEYS is not set"),
        ({"ADMIN_TOKEN": "hunter2"}, "TILLWATCH_ADMIN_TOKEN is weak"),
    ],
)
def test_the_reason_is_one_line(unmigrated, command, settings, reason):
    done = unmigrated.cli(command, **settings)

    [line] = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1
    assert reason in line
    assert "hunter2" not in line
