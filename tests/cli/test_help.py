import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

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
