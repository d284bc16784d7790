import json

import pytest

from tests.support.shop import Api

SET = "accounts set second --gateway stripe --mode test"


def test_a_tenant_is_created_once(cli, shop):
    tenant = f"{shop.id}-b"

    assert cli.json(f"tenants create {tenant} --name Café")["name"] == "Café"

    assert "Café" in cli.text(f"tenants show {tenant}")
    assert tenant in cli.text("tenants list --limit 1000")
    code, line = cli.failure(f"tenants create {tenant}")
    assert (code, line.split()[-1]) == (1, "(tenant_exists)")


def test_a_key_is_shown_once_and_works_until_it_is_revoked(cli, shop):
    api = Api(shop.base, cli.text("keys create --name till --role read").strip())
    assert api.get("/orders").status_code == 200
    assert api.token not in cli.text("keys list")
    [key] = cli.json("keys list")["items"]

    cli.text(f"keys revoke {key['id']}")

    assert shop.items("/keys") == []


@pytest.mark.parametrize("way", ["file", "stdin", "prompt", "arguments"])
def test_secrets_reach_the_account_and_are_never_printed(cli, shop, sandbox, tmp_path, way):
    gateway = sandbox.merchant("stripe")
    key, [secret] = gateway.api_key, gateway.webhook_secrets
    document = json.dumps({"credentials": {"api_key": key}, "webhook_secrets": [secret]})
    (tmp_path / "secrets").write_text(document)
    options, stdin = {
        "file": (f"--secrets {tmp_path}/secrets", None),
        "stdin": ("--secrets -", document),
        "prompt": ("--prompt", f"{key}\n\n{secret}\n\n"),
        "arguments": (f"--credential api_key={key} --webhook-secret {secret}", None),
    }[way]

    result = cli.run(f"{SET} --base-url {gateway.base_url} {options}", stdin=stdin)

    assert result.exit_code == 0, result.output
    assert key not in result.output and secret not in result.output
    gateway.webhook_url = cli.json("accounts show second")["webhook_url"]
    order = shop.register(700)
    gateway.pay(700, reference=order)
    gateway.deliver_new()
    shop.until_order(order, status="paid")


def test_what_is_left_out_of_an_account_is_kept(cli, shop):
    shop.configure(shadow=True)

    account = cli.json("accounts set main --gateway stripe --mode test --requests-per-second 7")

    kept = {"shadow": True, "base_url": shop.gateway.base_url, "webhook_secret_count": 1, "requests_per_second": 7}
    assert kept.items() <= account.items()
    assert "No event has come yet" in cli.text("accounts list")


@pytest.mark.parametrize(
    ("line", "stdin", "cause"),
    [
        ("tenants create 'a b'", None, "TENANT"),
        ("keys create --name x --role root", None, "role"),
        (f"{SET} --secrets -", "hunter2", "--secrets"),
        (f"{SET} --secrets -", '{"api_key": "hunter2"}', "--secrets"),
        (f"{SET} --secrets -", '{"webhook_secrets": "hunter2"}', "webhook_secrets"),
        (f"{SET} --credential hunter2", None, "NAME=VALUE"),
        (f"{SET} --option mode=live", None, "--option"),
        (f"{SET} --prompt --webhook-secret hunter2", None, "in one way"),
        (f"{SET} --platform connect --unlink", None, "not both"),
        ("orders register 'A ' --amount 1 --currency USD", None, "space at its end"),
        ("orders register A --amount 0 --currency USD", None, "amount"),
        ("orders register A --amount 1 --currency dollars", None, "ISO 4217"),
        ("orders list --limit 0", None, "--limit"),
        ("events list --outcome lost", None, "unmatched"),
        ("intents pause --reason x", None, "--all"),
        ("intents pause --reason x --all --order A", None, "--all"),
        ("intents cancel --reason x --order A --key k --kind refund", None, "--all"),
        ("intents pause --all --reason ' '", None, "blank"),
    ],
)
def test_bad_input_exits_2_names_the_cause_and_changes_nothing(cli, shop, line, stdin, cause):
    before = shop.items("/audit")

    code, message = cli.failure(line, stdin=stdin)

    assert code == 2
    assert cause in message and "hunter2" not in message
    assert shop.items("/audit") == before
