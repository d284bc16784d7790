"""An installed Tillwatch must be whole without the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.dev.dev_run import as_admin, clean_environment, dev_run
from tests.support.service import free_port

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, env=clean_environment(), text=True)


def wheel(scratch):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", scratch / "dist", cwd=ROOT)
    return next((scratch / "dist").glob("*.whl"))


def git_url(scratch):
    """A repository of the files as they are now, so that uncommitted work is tested too."""
    repository = scratch / "tillwatch.git"
    run("git", "init", "--quiet", "--bare", repository, cwd=scratch)
    git = ("git", f"--git-dir={repository}", f"--work-tree={ROOT}")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run(*git, "add", ".", cwd=ROOT)
    run(*git, *identity, "commit", "--quiet", "--message=Snapshot", cwd=ROOT)
    return f"git+{repository.as_uri()}"


def environment_with_our_dependencies(directory):
    venv.create(directory, symlinks=True)
    # Python reads no .pth files in a directory added this way, so the checkout's editable install stays out.
    (next(directory.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_demo_outside_the_checkout(tmp_path, source):
    programs = environment_with_our_dependencies(tmp_path / "venv")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(programs / "python", "-m", "pip", "install", "--quiet", *offline, source(tmp_path), cwd=tmp_path)
    search_path = run(programs / "python", "-c", "import sys; print(*sys.path, sep='\\n')", cwd=tmp_path)
    assert str(ROOT) not in search_path.splitlines()
    port = free_port()

    with dev_run(tmp_path, port, "--demo", program=[programs / "tillwatch"], until="Still serving") as dev:
        assert len(as_admin(tmp_path / ".tillwatch", port, "GET", "/v1/tenants").json()["items"]) >= 2

    assert dev.returncode == 0
