"""Runs `tillwatch dev` as a user would."""

import os
import subprocess
import sys
from contextlib import contextmanager

import requests

TILLWATCH = (sys.executable, "-m", "tillwatch")


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("TILLWATCH_", "PYTHON"))}


@contextmanager
def dev_run(cwd, port, *arguments, program=TILLWATCH, until="Admin token", **settings):
    """Yield the process, with what it has printed in `.output`, once a line has `until`."""
    with subprocess.Popen(
        [*program, "dev", "--port", str(port), *arguments],
        cwd=cwd,
        env=clean_environment() | {f"TILLWATCH_{name}": str(value) for name, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            process.output = ""
            while until not in process.output:
                line = process.stdout.readline()
                assert line, f"`tillwatch dev` ended early:\n{process.output}"
                process.output += line
            yield process
        finally:
            process.terminate()
            process.communicate()


def as_admin(directory, port, method, path, **options):
    token = (directory / "admin-token").read_text().strip()
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Authorization": f"Bearer {token}"}
        return session.request(method, f"http://127.0.0.1:{port}{path}", headers=headers, timeout=30, **options)
