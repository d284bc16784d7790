"""All the rules together, and the counts that a run is reported by."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from chaos.checker import events, liveliness, money, orders, trails
from chaos.checker.history import Finding, History, load

_SHOWN_PER_RULE = 10


def findings(history: History) -> list[Finding]:
    if not history.records["plan"]:
        return [Finding("idle", "the run", "the history is empty")]
    return [each for rules in (liveliness, events, money, orders, trails) for each in rules.check(history)]


def judge(path: Path) -> int:
    """Prints the report, and returns the exit status."""
    history = load(path)
    found = findings(history)
    violations = [each for each in found if not each.excuse]
    for name, value in _counts(history, found).items():
        print(f"{name:<26}{value}")
    shown: Counter[str] = Counter()
    for each in violations:
        shown[each.rule] += 1
        if shown[each.rule] <= _SHOWN_PER_RULE:
            print(f"VIOLATION {each.rule}: {each.where}: {each.what}")
    print(f"{'Violations':<26}{_tally(each.rule for each in violations)}")
    return 1 if violations else 0


def _counts(history: History, found: list[Finding]) -> dict[str, str]:
    records, seconds = history.records, liveliness.seconds_to_rest(history)
    intents = [each for order in records["order"] for each in order["intents"]]
    fired = [each["fault"] for each in records["fault"]]
    excused = {(each.where, each.excuse) for each in found if each.excuse}
    return {
        "Tenants": f"{len(history.gateways):,}",
        "Orders": f"{len(records['order']):,}",
        "Events acknowledged": _tally(
            history.gateways[each["tenant"]] for each in records["webhook"] if each["acknowledged"]
        ),
        "Intents": _tally(each["state"] for each in intents),
        "Left for review": _tally(each["code"] for each in intents if each["needs_review"]),
        "Requests refused": _tally(each["code"] for each in records["asked"] if each["code"]),
        "Operators' actions": _tally(each["action"] for each in records["steered"] if each["status"] == 200),
        "Audit rows": f"{len(records['audit']):,}",
        "Process or server faults": _tally(each for each in fired if each in liveliness.PROCESS_FAULTS),
        "Other faults": _tally(each for each in fired if each not in liveliness.PROCESS_FAULTS),
        "Tracebacks in the logs": str(sum(each["tracebacks"] for each in records["end"])),
        "At rest after": "never" if seconds is None else f"{seconds:.0f} s",
        "Excused": _tally(excuse for _, excuse in excused),
    }


def _tally(names: Iterable[str]) -> str:
    counts = Counter(names)
    parts = ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))
    return f"{counts.total():,} ({parts})" if counts else "0"
