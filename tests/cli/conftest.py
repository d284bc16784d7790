"""Commands run in this process, which saves a second each, against the shared service's real database."""

import json
import shlex

import pytest
from click.testing import CliRunner

from tillwatch.cli import main


class Terminal:
    def __init__(self, env):
        self._runner = CliRunner(env=env, catch_exceptions=False)

    def run(self, line, *more, stdin=None):
        return self._runner.invoke(main, [*shlex.split(line), *more], input=stdin)

    def text(self, line, *more, stdin=None):
        result = self.run(line, *more, stdin=stdin)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line, *more, stdin=None):
        return json.loads(self.text(line, *more, "--json", stdin=stdin))

    def failure(self, line, *more, stdin=None):
        result = self.run(line, *more, stdin=stdin)
        assert result.stdout == ""
        return result.exit_code, result.stderr.splitlines()[-1]


@pytest.fixture
def cli(service, shop):
    return Terminal(service.env(TENANT=shop.id))
