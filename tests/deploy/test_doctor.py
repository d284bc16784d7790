"""tillwatch doctor, on installations that are sound and broken."""

import base64
import json

from tests.support.service import Service
from tests.support.shop import Shop


def examine(service, *options, **settings):
    """The exit code, and each check's last finding."""
    done = service.cli("doctor", "--json", *options, **settings)
    assert done.stderr == ""
    return done.returncode, {each["check"]: each for each in json.loads(done.stdout)["findings"]}


def faults(findings):
    return {name: each["status"] for name, each in findings.items() if each["status"] not in ("ok", "skipped")}


def test_bad_settings_are_all_named_and_none_is_quoted(service):
    done = service.cli("doctor", MASTER_KEYS="hunter2", REDIS_URL="redis://:hunter2#@localhost", PUBLIC_URL="")

    assert done.returncode == 1
    assert all(f"TILLWATCH_{name}" in done.stdout for name in ("MASTER_KEYS", "REDIS_URL", "PUBLIC_URL"))
    assert "hunter2" not in done.stdout + done.stderr


def test_both_servers_are_reported_when_both_are_away(service, tmp_path):
    code, findings = examine(
        service, DATABASE_URL=f"postgresql://me:hunter2@/x?host={tmp_path}", REDIS_URL=f"unix://{tmp_path}/none"
    )

    assert (code, faults(findings)) == (1, {"database": "failure", "redis": "failure"})
    assert "Start PostgreSQL" in findings["database"]["advice"]
    assert "hunter2" not in str(findings)


def test_a_database_without_fsync_or_schema_is_reported(spare_postgres, redis, tmp_path):
    code, findings = examine(Service(spare_postgres.url, redis.url, tmp_path))

    assert (code, faults(findings)) == (1, {"durability": "failure", "schema": "failure"})
    assert "fsync = on" in findings["durability"]["advice"]
    assert "tillwatch migrate" in findings["schema"]["advice"]


def test_a_sound_installation_passes_and_each_later_fault_is_found(new_service, sandbox, tmp_path):
    service = new_service()
    service.serve()
    worker = service.work()
    sound, revoked = Shop(service, sandbox.merchant("stripe")), Shop(service, sandbox.merchant("stripe"))
    code, findings = examine(service, "--strict")
    assert (code, faults(findings)) == (0, {})

    revoked.gateway.rotate_key()
    code, findings = examine(service, REDIS_URL=f"unix://{tmp_path}/none")
    assert (code, faults(findings)) == (1, {"redis": "failure", f"account {revoked.id}/main": "failure"})
    assert f"accounts set main --tenant {revoked.id}" in findings[f"account {revoked.id}/main"]["advice"]
    assert findings["workers"]["status"] == "ok"

    worker.crash()
    sound.gateway.pay(1000, reference=sound.register())
    sound.gateway.deliver_new()
    service.sql("UPDATE processes SET seen_at = seen_at - interval '1 hour' WHERE role = 'worker'")
    service.sql("UPDATE events SET received_at = received_at - interval '1 hour'")
    code, findings = examine(service, MASTER_KEYS=base64.b64encode(bytes(32)).decode())
    assert (code, faults(findings)) == (1, dict.fromkeys(["workers", "backlog", "master keys"], "failure"))
    assert "open no account's secrets" in findings["master keys"]["detail"]
    assert str(worker.pid) in findings["workers"]["detail"]
