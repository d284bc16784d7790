"""The guide's commands, run as they are printed."""

import json
import os
import re
import subprocess
import sys

from tests.support.service import ROOT


def test_the_guide_leads_to_a_paid_order_and_a_saved_account(service, sandbox, tmp_path):
    guide = (ROOT / "docs/integration.md").read_text()
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / ".tillwatch").mkdir()
    (tmp_path / ".tillwatch/env").write_text(f"TILLWATCH_URL={service.url} TILLWATCH_ADMIN_TOKEN={service.admin_token}")
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    # The account that the guide leaves pointing at Stripe is kept on the sandbox.
    real = '"mode": "test", "credentials"'
    assert script.count(real) == 1
    script = script.replace(real, f'"base_url": "{sandbox.merchant("stripe").base_url}", {real}')

    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    _, _, registered, paid, events, audit, _, _, account = map(json.loads, done.stdout.splitlines())
    assert (registered["status"], registered["version"]) == ("open", 1)
    assert (paid["status"], paid["captured"]) == ("paid", 1999)
    assert events["items"] != []
    assert [each["action"] for each in audit["items"]] == ["order.registered", "payment.synced"]
    assert (account["id"], account["webhook_secret_count"]) == ("stripe", 1)
