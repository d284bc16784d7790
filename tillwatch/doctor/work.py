"""Whether work is getting done."""

from collections.abc import AsyncIterator

from operations.context import Context
from store import monitoring, restoring
from tillwatch.doctor.findings import Finding

_LATE_SECONDS, _STUCK_SECONDS = 180, 900  # A payment that the gateway does not show yet is waited for two minutes.
_WITHOUT = {
    "worker": ("No order changes and no intent is sent.", "tillwatch worker"),
    "server": ("Webhooks are not being taken.", "tillwatch serve"),
}


async def check_processes(context: Context) -> AsyncIterator[Finding]:
    processes = await context.database.run(monitoring.processes)
    for role, (harm, command) in _WITHOUT.items():
        known = [each for each in processes if each.role == role]
        if alive := [each for each in known if each.alive]:
            yield Finding(f"{role}s", "ok", f"{len(alive)} alive.")
            continue
        last = f" The last, {known[0].id}, went silent {known[0].silent_seconds:.0f} s ago." if known else ""
        advice = f"Run `{command}` with these settings. If one is running, read its log."
        yield Finding(f"{role}s", "failure", f"No {role} is alive.{last} {harm}", advice)
    if len(releases := sorted({each.release for each in processes if each.alive})) > 1:
        yield Finding("releases", "warning", f"Releases {', '.join(releases)} are running.", "Finish the upgrade.")


async def check_backlog(context: Context) -> AsyncIterator[Finding]:
    [backlog] = await context.database.run(monitoring.backlog)
    age = max(backlog.oldest_waiting_event_seconds, backlog.oldest_due_read_seconds)
    detail = f"Reads due: {backlog.reads_due:,}. The oldest event or call has waited {age:.0f} s."
    if age < _LATE_SECONDS:
        yield Finding("backlog", "ok", detail)
    else:
        advice = "Mend any worker or account named here. Else raise the account's requests_per_second, or add workers."
        yield Finding("backlog", "warning" if age < _STUCK_SECONDS else "failure", detail, advice)
    if backlog.reads_set_aside:
        detail = f"Reads that kept failing and are set aside: {backlog.reads_set_aside:,}."
        advice = "See why with `tillwatch events list --outcome set_aside`; then `tillwatch events replay` them."
        yield Finding("backlog", "warning", detail, advice)
    if backlog.intents_for_review:
        detail = f"Intents that need a person: {backlog.intents_for_review:,}."
        yield Finding("intents", "warning", detail, "Look each up at its gateway, then `tillwatch intents resolve` it.")
    if backlog.subscriptions_failing:
        detail = f"Subscriptions whose URL is failing: {backlog.subscriptions_failing:,}."
        yield Finding("notifications", "warning", detail, "See why with: tillwatch subscriptions list --tenant T")
    restored = len(await context.database.run(restoring.held_tenants))
    if restored:
        detail = f"Tenants that send nothing since a restore: {restored}."
        yield Finding("pauses", "warning", detail, "Run: tillwatch restore resume")
    if backlog.tenants_paused > restored:
        detail = f"Tenants whose sends an operator has paused: {backlog.tenants_paused - restored}."
        yield Finding(
            "pauses",
            "warning",
            detail,
            "When the cause is gone: tillwatch intents resume --tenant T --all --reason WHY",
        )
