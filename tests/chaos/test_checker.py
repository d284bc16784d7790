"""The checker passes a good history, rejects each spoiled one, and excuses only what its rules name."""

import ast
import json
import subprocess
import sys

import pytest

from chaos.checker import liveliness, report
from chaos.checker.history import History
from chaos.traits import TRAITS
from gateways.registry import GATEWAYS
from tests.chaos import spoiling
from tests.chaos.good_history import SENT_AT, good_history
from tests.support.service import ROOT


@pytest.fixture
def pages():
    return spoiling.Pages(good_history())


def verdict(pages):
    return {(each.rule, each.excuse) for each in report.findings(History(pages.records))}


def test_a_good_history_passes(pages):
    assert verdict(pages) == set()


@pytest.mark.parametrize(("rule", "spoil"), spoiling.SPOILERS, ids=[each.__name__ for _, each in spoiling.SPOILERS])
def test_a_spoiled_history_is_rejected(pages, rule, spoil):
    spoil(pages)

    assert (rule, None) in verdict(pages)


def test_an_empty_history_is_rejected(pages):
    pages.records = []

    assert verdict(pages) == {("idle", None)}


@pytest.mark.parametrize(
    ("tenant", "payment", "excuse"),
    [
        ("adyen-0", "adyen-payment", "webhook_beyond_recovery"),
        ("adyen-0", "another", None),
        ("mollie-0", "mollie-payment", None),
    ],
)
def test_a_dropped_webhook_excuses_only_its_own_payment_where_nothing_can_be_read(pages, tenant, payment, excuse):
    pages.tenant = tenant
    spoiling.miss_a_refund(pages)
    pages.add(pages.all("webhook", tenant=tenant)[0], id="dropped", payment=payment, acknowledged=0)

    assert verdict(pages) == {("order_differs", excuse)}


def test_a_dropped_webhook_does_not_excuse_a_second_movement(pages):
    pages.tenant = "adyen-0"
    spoiling.refund_again_under_another_key(pages)
    pages.add(pages.all("webhook", tenant="adyen-0")[0], id="dropped", acknowledged=0)

    assert verdict(pages) == {("moved_twice", None)}


@pytest.mark.parametrize(("seconds", "excuse"), [(3, None), (5, "call_outlived_its_lease")])
def test_a_verdict_that_was_put_right_is_excused_only_if_the_call_came_after_its_lease(pages, seconds, excuse):
    spoiling.call_an_intent_canceled_for_a_while(pages)
    pages.refund()[1]["created"] = SENT_AT + seconds

    assert verdict(pages) == {("false_failure", excuse)}


def test_a_kept_history_is_judged_with_no_installed_package(pages, tmp_path):
    def judged():
        path = tmp_path / "history.jsonl"
        path.write_text("".join(json.dumps(each) + "\n" for each in pages.records))
        command = [sys.executable, "-S", "-m", "chaos.checker", path]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
        return done.returncode, done.stdout.splitlines()[-1].split(maxsplit=1)

    assert judged() == (0, ["Violations", "0"])
    spoiling.refund_again_under_another_key(pages)
    assert judged() == (1, ["Violations", "1 (moved_twice 1)"])


def test_the_checker_imports_only_itself_and_the_standard_library():
    imported = set()
    for path in [ROOT / "chaos/__init__.py", *(ROOT / "chaos/checker").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add("." * node.level + (node.module or ""))

    others = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {tuple(name.split(".")[:2]) for name in others} == {("chaos", "checker")}


def test_the_campaign_covers_every_gateway():
    assert set(TRAITS) == set(liveliness.GATEWAYS) == set(GATEWAYS)
