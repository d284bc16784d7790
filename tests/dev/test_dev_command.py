import os
import signal
import socket
import subprocess

import pytest

from tests.dev.dev_run import TILLWATCH, as_admin, clean_environment, dev_run, free_port
from tests.dev.processes import CRASHES, all_end, family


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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_stops_everything(tmp_path, port, number):
    with dev_run(tmp_path, port) as dev:
        started = family(dev.pid)

        os.killpg(dev.pid, number)

        assert dev.wait() == 0
        assert all_end(started)


def test_keys_are_private_and_the_env_file_can_be_sourced(tmp_path, directory, port):
    with dev_run(tmp_path, port) as dev:
        token = (directory / "admin-token").read_text().strip()
        script = ". ./env && printenv TILLWATCH_URL && printenv TILLWATCH_ADMIN_TOKEN"
        sourced = subprocess.check_output(["sh", "-c", script], cwd=directory, text=True)

    assert sourced.split() == [f"http://127.0.0.1:{port}", token]
    assert str(directory / "admin-token") in dev.output
    assert token not in dev.output
    assert directory.stat().st_mode & 0o777 == 0o700
    assert {(directory / name).stat().st_mode & 0o777 for name in ("admin-token", "master-key", "env")} == {0o600}


@pytest.mark.parametrize("crash", CRASHES)
def test_data_and_keys_survive_kill_9(tmp_path, directory, port, crash):
    with dev_run(tmp_path, port) as dev:
        assert as_admin(directory, port, "POST", "/v1/tenants", json={"id": "acme", "name": "Acme"}).status_code == 201
        settings, started = (directory / "env").read_text(), family(dev.pid)
        crash(dev.pid, directory)

    with dev_run(tmp_path, port):
        assert [tenant["id"] for tenant in as_admin(directory, port, "GET", "/v1/tenants").json()["items"]] == ["acme"]
        assert (directory / "env").read_text() == settings
        assert all_end(started)


def test_a_second_run_on_one_directory_is_refused_and_the_first_goes_on(tmp_path, directory, port):
    with dev_run(tmp_path, port):
        assert "in use by another `tillwatch dev`" in refusal(tmp_path, free_port())
        assert as_admin(directory, port, "GET", "/v1/tenants").status_code == 200


def test_a_dead_worker_ends_the_run_with_the_reason(tmp_path, directory, port):
    with dev_run(tmp_path, port) as dev:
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
