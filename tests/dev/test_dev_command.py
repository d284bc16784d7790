import os
import signal
import socket
import subprocess

import pytest

from tests.dev.dev_run import TILLWATCH, as_admin, clean_environment, dev_run
from tests.dev.processes import all_end, family, kill_all_but_the_children
from tests.support.service import free_port


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def directory(tmp_path):
    return tmp_path / ".tillwatch"


def refusal(cwd, port, *arguments):
    command = [*TILLWATCH, "dev", "--port", str(port), *arguments]
    result = subprocess.run(command, cwd=cwd, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


def test_a_run_keeps_its_keys_and_directory_to_itself_and_ctrl_c_stops_everything(tmp_path, directory, port):
    with dev_run(tmp_path, port) as dev:
        started = family(dev.pid)
        assert "in use by another `tillwatch dev`" in refusal(tmp_path, free_port())
        assert as_admin(directory, port, "GET", "/v1/tenants").status_code == 200

        os.killpg(dev.pid, signal.SIGINT)

        assert dev.wait() == 0
        assert all_end(started)

    token = (directory / "admin-token").read_text().strip()
    script = ". ./env && printenv TILLWATCH_URL && printenv TILLWATCH_ADMIN_TOKEN"
    sourced = subprocess.check_output(["sh", "-c", script], cwd=directory, text=True)
    assert sourced.split() == [f"http://127.0.0.1:{port}", token]
    assert "NOTIFY_ALLOWED_NETWORKS" not in (directory / "env").read_text()
    assert str(directory / "admin-token") in dev.output
    assert token not in dev.output
    assert directory.stat().st_mode & 0o777 == 0o700
    assert {(directory / name).stat().st_mode & 0o777 for name in ("admin-token", "master-key", "env")} == {0o600}


def test_data_and_keys_survive_kill_9_and_a_dead_worker_ends_the_run(tmp_path, directory, port):
    with dev_run(tmp_path, port) as dev:
        assert as_admin(directory, port, "POST", "/v1/tenants", json={"id": "acme", "name": "Acme"}).status_code == 201
        settings, orphans = (directory / "env").read_text(), family(dev.pid)
        kill_all_but_the_children(dev.pid, directory)

    with dev_run(tmp_path, port) as dev:
        assert [tenant["id"] for tenant in as_admin(directory, port, "GET", "/v1/tenants").json()["items"]] == ["acme"]
        assert (directory / "env").read_text() == settings
        assert all_end(orphans)
        started = family(dev.pid)

        os.kill(int((directory / "worker.pid").read_text()), signal.SIGKILL)

        assert "worker was killed by signal 9" in dev.stdout.read()
        assert dev.wait() == 1
        assert all_end(started)


def test_a_busy_port_is_named(tmp_path, port):
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port} (address already in use)" in refusal(tmp_path, port)


def test_a_file_given_as_the_directory_is_named(tmp_path, port):
    (tmp_path / "notes").touch()

    assert str(tmp_path / "notes") in refusal(tmp_path, port, "--dir", "notes")


def test_a_users_own_env_file_is_not_overwritten(tmp_path, port):
    (tmp_path / "env").write_text("MINE=1\n")

    assert "was not written by" in refusal(tmp_path, port, "--dir", ".")
    assert (tmp_path / "env").read_text() == "MINE=1\n"


def test_a_lost_master_key_is_not_quietly_replaced(tmp_path, directory, port):
    (directory / "postgres").mkdir(parents=True)

    assert "master-key is missing" in refusal(tmp_path, port)
