import json

import pytest


@pytest.fixture
def load(tmp_path):
    """Imports text or bytes into a shop with the real command, and gives its JSON report with its exit code."""

    def run(shop, content, *options):
        path = tmp_path / "orders"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = shop.service.cli("orders", "import", path, "--tenant", shop.id, "--json", *options)
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout) | {"exit": done.returncode, "stderr": done.stderr}

    return run
