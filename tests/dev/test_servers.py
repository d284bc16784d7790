import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis

from tests.dev.processes import CRASHES, all_end, family
from tillwatch.dev import binaries
from tillwatch.dev.errors import DevError
from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.redis import PrivateRedis

NOTE = "zaplaceno 5 €"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
each_server = pytest.mark.parametrize("server_class", [PrivatePostgres, PrivateRedis])


def query(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchall()


def remember(urls):
    with psycopg.connect(urls["postgres"]) as connection, redis.from_url(urls["redis"]) as client:
        connection.execute("CREATE TABLE notes AS SELECT %s::text AS note", [NOTE])
        client.set("note", NOTE)


def recall(urls):
    with redis.from_url(urls["redis"], decode_responses=True) as client:
        return query(urls["postgres"], "SELECT note FROM notes")[0][0], client.get("note")


@contextmanager
def owner(directory, user=None):
    command = [sys.executable, "-P", Path(__file__).with_name("server_owner.py"), directory, *([user] if user else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process, json.loads(process.stdout.readline())


@pytest.fixture(params=[None, pytest.param("nobody", marks=needs_root)], ids=["this user", "ordinary user"])
def user(request):
    return request.param


@pytest.fixture
def home(user):
    """A long path with spaces and quotes, below a directory that only its owner can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        if user:
            shutil.chown(top, user)
        yield Path(top, 'it\'s a "long" name, $really ' * 6)
        assert Path(top).stat().st_mode & 0o777 == 0o700


def test_data_is_found_again_after_a_stop_and_each_kind_of_kill_9(home, user):
    earlier = []
    for crash in (None, *CRASHES, None):
        with owner(home, user) as (process, urls):
            if not earlier:
                remember(urls)
            assert recall(urls) == (NOTE, NOTE)
            assert all_end(earlier)
            earlier = family(process.pid)
            if crash:
                crash(process.pid, home)
        if not crash:
            assert process.returncode == 0
            assert all_end(earlier)


def test_servers_end_with_a_parent_that_is_killed(tmp_path):
    with owner(tmp_path) as (process, _):
        started = family(process.pid)
        process.kill()
    assert all_end(started)

    with owner(tmp_path):  # Clears away the sockets.
        pass


def test_killed_servers_recover_at_the_same_urls(tmp_path):
    with PrivatePostgres(tmp_path / "postgres") as postgres, PrivateRedis(tmp_path / "redis") as cache:
        urls = {"postgres": postgres.url, "redis": cache.url}
        remember(urls)

        postgres.kill()
        cache.kill()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(postgres.url)
        with pytest.raises(redis.ConnectionError):
            redis.from_url(cache.url).ping()
        postgres.start()
        cache.start()

        assert recall(urls) == (NOTE, NOTE)
        assert "automatic recovery" in postgres.child.log.read_text()


def test_a_stranger_with_a_stale_pid_is_left_alone(tmp_path):
    postgres = PrivatePostgres(tmp_path)
    with postgres:
        stale = (tmp_path / "data/postmaster.pid").read_text().partition("\n")[2]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        (tmp_path / "postgres.pid").write_text(f"{stranger.pid}\n")
        (tmp_path / "data/postmaster.pid").write_text(f"{stranger.pid}\n{stale}")

        with postgres:
            assert query(postgres.url, "SELECT 1") == [(1,)]
        assert stranger.poll() is None


@needs_root
def test_another_user_cannot_connect(home, user):
    account = pwd.getpwnam("daemon")
    clients = {"postgres": binaries.find_postgres() / "psql", "redis": shutil.which("redis-cli") or "valkey-cli"}
    with owner(home, user) as (_, urls):
        for command in (
            [clients["postgres"], urls["postgres"], "-c", "SELECT 1"],
            [clients["redis"], "-s", urls["redis"].removeprefix("unix://"), "PING"],
        ):
            assert subprocess.run(command, capture_output=True).returncode == 0
            refused = subprocess.run(
                command, capture_output=True, cwd="/", env={}, user=account.pw_uid, group=account.pw_gid
            )
            assert refused.returncode != 0
            assert b"Permission denied" in refused.stderr


def test_postgres_is_durable_utf8_off_the_network_and_takes_settings(tmp_path):
    expected = {"fsync": "on", "server_encoding": "UTF8", "listen_addresses": "", "max_connections": "37"}
    with PrivatePostgres(tmp_path, {"max_connections": "37"}) as postgres:
        assert {name: query(postgres.url, f"SHOW {name}")[0][0] for name in expected} == expected


def test_redis_is_off_the_network(tmp_path):
    with PrivateRedis(tmp_path) as server, redis.from_url(server.url) as client:
        assert client.config_get("port") == {"port": "0"}


def test_a_bad_setting_is_named(tmp_path):
    with pytest.raises(DevError, match=r"unrecognized configuration parameter .no_such_thing"):
        PrivatePostgres(tmp_path, {"no_such_thing": "1"}).start()


@each_server
def test_a_second_server_on_one_directory_is_refused_and_harms_nothing(tmp_path, server_class):
    with server_class(tmp_path) as first:
        second = server_class(tmp_path)
        with pytest.raises(DevError, match="in use by another"):
            second.start()
        second.stop()
        first.child.check_running()


@each_server
def test_missing_binaries_name_the_install_command(tmp_path, monkeypatch, server_class):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "PACKAGE_DIRECTORIES", ())

    with pytest.raises(DevError, match=f"not installed.*apt-get install {server_class.name}.*brew install"):
        server_class(tmp_path).start()


def test_a_postgres_that_is_too_old_is_passed_over(tmp_path, monkeypatch):
    usable = binaries.find_postgres()
    for name in ("postgres", "initdb"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 14.9'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert binaries.find_postgres() == usable


def test_data_from_another_major_version_asks_for_that_version(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/PG_VERSION").write_text("99\n")

    with pytest.raises(DevError, match="apt-get install postgresql-99"):
        PrivatePostgres(tmp_path).start()
