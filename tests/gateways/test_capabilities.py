"""The docs say what the specs do."""

from pathlib import Path

from gateways.capabilities import table
from gateways.registry import GATEWAYS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_capability_table_is_current():
    assert f"\n\n{table()}\n\n" in (DOCS / "gateways.md").read_text(), "Run: python -m gateways.capabilities"


def test_every_gateway_has_a_page_that_names_its_credentials():
    for name, client in GATEWAYS.items():
        page = (DOCS / "gateways" / f"{name}.md").read_text()
        assert [field.name for field in client.spec.credentials if field.name not in page] == []
