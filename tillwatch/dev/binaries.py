"""Finds PostgreSQL and Redis on this machine. It needs only the standard library."""

import os
import re
import shutil
import subprocess
from glob import glob
from pathlib import Path

from tillwatch.dev.errors import DevError

POSTGRES_OLDEST = 15

# Debian and Homebrew keep PostgreSQL's server programs off the PATH.
PACKAGE_DIRECTORIES = (
    "/usr/lib/postgresql/*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
)


def find_postgres(major: int | None = None) -> Path:
    """The directory of `postgres` and `initdb`. Existing data needs the `major` version that wrote it."""
    for server in _installed("postgres"):
        directory = server.resolve().parent
        found = _major_version(server)
        if (found == major if major else found >= POSTGRES_OLDEST) and (directory / "initdb").exists():
            return directory
    if major:
        what = f"PostgreSQL {major}, which wrote this data,"
        raise _missing(what, debian=f"postgresql-{major}", brew=f"postgresql@{major}", conda=f"postgresql={major}")
    raise _missing(f"PostgreSQL {POSTGRES_OLDEST} or later", "postgresql", brew="postgresql@17", conda="postgresql")


def find_redis() -> Path:
    # Not resolved: Debian's is a link to a program that acts by the name it is called.
    for server in _installed("redis-server") + _installed("valkey-server"):
        return server
    raise _missing("Redis or Valkey", debian="redis-server", brew="redis", conda="redis-server")


def _installed(program: str) -> list[Path]:
    packaged = [directory for pattern in PACKAGE_DIRECTORIES for directory in sorted(glob(pattern), reverse=True)]
    found = (shutil.which(program, path=directory) for directory in os.get_exec_path() + packaged)
    return [Path(path).absolute() for path in found if path]


def _major_version(server: Path) -> int:
    banner = subprocess.run([server, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"\(PostgreSQL\) (\d+)", banner)
    return int(version[1]) if version else 0


def _missing(what: str, debian: str, brew: str, conda: str) -> DevError:
    return DevError(
        f"{what} is not installed: run `sudo apt-get install {debian}`, `brew install {brew}`"
        f" or `conda install -c conda-forge {conda}`"
    )
