"""A short seeded run. Its history is then spoiled in each way that the checker must notice."""

import json
import subprocess
import sys

import pytest

from chaos.checker import report
from chaos.checker.history import History
from tests.chaos.spoiling import SPOILERS, Pages
from tests.support.service import ROOT

SHORT = ["--seed", "1", "--minutes", "0.7", "--orders-per-second", "12", "--tenants-per-gateway", "2"]


@pytest.mark.timeout(480)
def test_a_short_campaign_finds_no_violation_and_its_spoiled_history_is_rejected(tmp_path):
    command = [sys.executable, "-m", "chaos", *SHORT, "--dir", tmp_path]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=450)

    assert done.returncode == 0, done.stdout + done.stderr
    records = [json.loads(line) for line in (tmp_path / "history.jsonl").read_text().splitlines()]
    for rule, spoil in SPOILERS:
        pages = Pages(list(records))
        spoil(pages)
        found = report.findings(History(pages.records))
        assert rule in {each.rule for each in found if not each.excuse}, spoil.__name__
