"""Every check, in an order in which each can rely on those before it."""

from collections.abc import AsyncIterator

from sqlalchemy.exc import DBAPIError

from ledger.errors import Unavailable
from operations.context import Context
from tillwatch import settings, wiring
from tillwatch.doctor import accounts, servers, work
from tillwatch.doctor.findings import Finding


async def examine(tenant_id: str | None, *, offline: bool) -> AsyncIterator[Finding]:
    try:
        loaded = settings.load()
    except settings.CannotStart as error:
        advice = "Set these in the environment, as they are for the server. docs/deployment.md describes each."
        yield Finding("settings", "failure", str(error), advice)
        yield _skipped("settings")
        return
    for finding in servers.check_settings(loaded):
        yield finding
    # Nothing is prepared, so that it also works behind a pooler that the settings do not allow for.
    async with wiring.open_context(loaded.model_copy(update={"prepared_statements": False})) as context:
        yield await servers.check_redis(context)
        try:
            async for finding in _examine_database(context, loaded, tenant_id, offline):
                yield finding
        except (Unavailable, DBAPIError) as error:
            yield servers.database_failure(wiring.cause_of(error))
            yield _skipped("database")


async def _examine_database(
    context: Context, loaded: settings.Settings, tenant_id: str | None, offline: bool
) -> AsyncIterator[Finding]:
    async for finding in servers.check_database(context, loaded):
        yield finding
    yield (schema := await servers.check_schema(context))
    if schema.status == "failure":
        yield _skipped("schema")
        return
    for check in (
        work.check_processes(context),
        work.check_backlog(context),
        accounts.check_accounts(context, tenant_id, offline=offline),
    ):
        async for finding in check:
            yield finding


def _skipped(needed: str) -> Finding:
    return Finding("the rest", "skipped", f"The other checks need the {needed}.")
