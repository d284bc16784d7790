"""A brief pass of atheris, and proof that its checks can fail. `scripts/fuzz` runs it for longer."""

import hmac
import importlib.util
import subprocess
import sys
from unittest.mock import Mock

import pytest

from gateways.registry import GATEWAYS
from tests.bad_input.parsers import NAMES, Forged, Target
from tests.support.service import ROOT
from verify import paypal

RUNS = 15_000


def test_every_gateway_is_fuzzed_from_deliveries_that_it_accepts(sandbox):
    assert set(NAMES) >= set(GATEWAYS)
    for target in (Target(sandbox, name) for name in NAMES):
        assert {target.check(seed) for seed in target.seeds} == {True}, target.name


@pytest.mark.parametrize("name", sorted(set(GATEWAYS) - {"cardcom"}))
def test_a_signature_check_that_passed_anything_would_be_caught(sandbox, monkeypatch, name):
    target = Target(sandbox, name)
    head, _, body = target.seeds[0].partition(b"\n\n")
    forgery = head + b"\n\n" + (body.replace(b"1000", b"9000") if name == "adyen" else body + b" ")
    assert not target.check(forgery)

    monkeypatch.setattr(hmac, "compare_digest", lambda *_: True)
    target.signer = paypal.Signer(Mock(), 0, 2**40)

    with pytest.raises(Forged):
        target.check(forgery)


@pytest.mark.skipif(not importlib.util.find_spec("atheris"), reason="atheris is not installed on this platform")
def test_no_parser_crashes_or_accepts_a_forgery(tmp_path):
    command = [sys.executable, "-m", "tests.bad_input.fuzz", "-seed=1", f"-runs={RUNS}"]

    done = subprocess.run(command, env={"PYTHONPATH": str(ROOT)}, cwd=tmp_path, capture_output=True, errors="replace")

    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-2000:]
    assert f"Done {RUNS} runs" in done.stderr
