"""The secrets that `tillwatch dev` generates once and keeps beside its data."""

import base64
import secrets
from pathlib import Path

from tillwatch.dev.errors import DevError
from tillwatch.dev.files import write_private


def master_key(path: Path, *, has_data: bool) -> str:
    if has_data and not path.exists():
        raise DevError(f"{path} is missing, and the data beside it is sealed with it: restore it, or use another --dir")
    return _kept(path, base64.b64encode(secrets.token_bytes(32)).decode())


def admin_token(path: Path) -> str:
    return _kept(path, secrets.token_urlsafe(32))


def _kept(path: Path, fresh: str) -> str:
    if not path.exists():
        write_private(path, f"{fresh}\n")
    return path.read_text(encoding="utf-8", errors="replace").strip()
