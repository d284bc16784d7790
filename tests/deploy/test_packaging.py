"""The container files and the manual keep up with the code."""

import re
import tomllib

from tests.support.service import ROOT
from tillwatch.settings import Settings


def test_the_manual_lists_every_setting():
    listed = re.findall(r"^\| `TILLWATCH_(\w+)`", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)

    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)


def test_every_package_enters_the_image():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)

    assert set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) <= set(admitted)
