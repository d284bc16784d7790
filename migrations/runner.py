"""Applying the migrations, and telling whether a database has them."""

from pathlib import Path
from typing import Literal

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, text


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection) -> None:
    """Runs in the caller's transaction. Two at once take turns."""
    # The limits that suit a request would cut short the building of an index.
    connection.execute(text("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s'"))
    connection.execute(text("SET LOCAL statement_timeout = 0"))
    connection.execute(text("SELECT pg_advisory_xact_lock(1, 1)"))
    connection.execute(text("SET LOCAL lock_timeout = '10s'"))
    if standing(connection) == "behind":
        config = _config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def standing(connection: Connection) -> Literal["behind", "current", "ahead"]:
    scripts = ScriptDirectory.from_config(_config())
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision == scripts.get_current_head():
        return "current"
    known = {script.revision for script in scripts.walk_revisions()}
    return "behind" if revision is None or revision in known else "ahead"
