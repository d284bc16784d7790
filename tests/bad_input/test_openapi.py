"""schemathesis against the OpenAPI document. `scripts/fuzz` runs it for longer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import ROOT
from tests.support.shop import Api

SECONDS = int(os.environ.get("FUZZ_SECONDS", 0))
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
STOPPED = "outbound request stopped"


@pytest.fixture
def unable_to_fetch(confined, new_shop):
    """PayPal's certificate is the one thing that a server fetches, and here even the sandbox's is out of reach."""
    before, paypal = confined.logs().count(STOPPED), new_shop("paypal").gateway
    paypal.pay(1000)
    assert paypal.deliver(paypal.events[0]) == 503
    assert (confined.logs().count(STOPPED), paypal.requests) == (before + 1, [])
    yield
    assert confined.logs().count(STOPPED) == before + 1


def furnish(shop):
    """Values that name something, by the name of their parameter or field."""
    order = shop.register()
    assert shop.ask(order, "first", "charge", method=shop.gateway.saved_method()).status_code == 201
    payment = shop.gateway.pay(1000)
    shop.gateway.deliver_new()
    shop.ok("PUT", "/subscriptions/first", {"url": "https://shop.invalid/hook"})
    named = {"tenant": shop.id, "order": order, "account": "main", "event": shop.gateway.events[0].id}
    plain = {"gateway": "stripe", "currency": "USD", "timezone": "UTC", "cursor": ""}
    return named | plain | {"key": "first", "name": "first", "payment": payment, "url": "https://shop.invalid/hook"}


@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.usefixtures("unable_to_fetch")
def test_generated_requests_get_documented_answers_and_no_5xx(confined, shop, tmp_path):
    known, brief = furnish(shop), ["--phases=fuzzing", "--max-examples=5"]
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{confined.url}/openapi.json"),
        *(f"--header=Authorization: Bearer {confined.admin_token}", f"--checks={CHECKS}", "--max-redirects=0"),
        *(f"--seed={os.environ.get('FUZZ_SEED', 1)}", "--generation-database=none", "--no-shrink"),
        *("--suppress-health-check=all", "--warnings=off", "--request-timeout=60"),
        *([f"--max-time={SECONDS}"] if SECONDS else brief),
    ]
    env = {"SCHEMATHESIS_HOOKS": "tests.bad_input.steering", "PYTHONPATH": str(ROOT), "FUZZ_KNOWN": json.dumps(known)}
    written = len(shop.items("/audit"))

    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert len(shop.items("/audit")) > written + 3, "Too few requests got past validation."


def test_every_refusal_is_documented_as_a_problem_even_where_the_answer_is_not_json(shop):
    paths = Api(shop.service.url, "").ok("GET", "/openapi.json")["paths"]
    refusals = [each["responses"]["default"] for methods in paths.values() for each in methods.values()]

    assert {kind for each in refusals for kind in each["content"]} == {"application/problem+json"}
