import base64
import json
import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from tests.support.service import ROOT
from tillwatch.cli import main


def paths(command, path=()):
    yield path
    if isinstance(command, click.Group):
        for name, each in command.commands.items():
            yield from paths(each, (*path, name))


@pytest.mark.parametrize("path", list(paths(main)), ids=" ".join)
def test_every_command_explains_itself_with_no_settings(path):
    result = CliRunner().invoke(main, [*path, "--help"])

    assert result.exit_code == 0
    assert not result.stdout.split("\n\n")[1].startswith("Options:")


def test_help_does_not_load_the_service():
    script = "import sys, tillwatch.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"sqlalchemy", "fastapi", "aiohttp", "pydantic"}.intersection(loaded)


def test_the_manual_lists_every_command():
    listed = set()
    for cell in re.findall(r"^\| (`[^|]+)\|", (ROOT / "docs/cli.md").read_text(), re.MULTILINE):
        first, *others = re.findall(r"`([^`]+)`", cell)
        *group, name = first.split()
        listed |= {tuple(group), *((*group, each) for each in (name, *others))}

    assert set(paths(main)) - listed == set()


def test_a_new_master_key_is_printed_alone_or_as_json():
    plain, as_json = (CliRunner().invoke(main, ["master-key", "new", *more]).stdout for more in ([], ["--json"]))

    assert [len(base64.b64decode(key)) for key in (plain, json.loads(as_json)["key"])] == [32, 32]
