"""Applying the migrations, and telling whether a database has them."""

from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, text

_FOLDER = Path(__file__).parent


def upgrade(connection: Connection) -> None:
    """Runs in the caller's transaction. Two at once take turns."""
    # Every command checks its standing, and only this one should wait for Alembic to load.
    from alembic import command
    from alembic.config import Config

    # The limits that suit a request would cut short the building of an index.
    connection.execute(text("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s'"))
    connection.execute(text("SELECT pg_advisory_xact_lock(1, 1)"))
    connection.execute(text("SET LOCAL lock_timeout = '10s'"))
    if standing(connection) == "behind":
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")


def standing(connection: Connection) -> Literal["behind", "current", "ahead"]:
    """A migration's file name begins with its revision, and revisions count up."""
    known = sorted(script.name.partition("_")[0] for script in _FOLDER.glob("versions/[0-9]*.py"))
    if not connection.scalar(text("SELECT to_regclass('alembic_version')")):
        return "behind"
    revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision == known[-1]:
        return "current"
    return "behind" if revision is None or revision in known else "ahead"
