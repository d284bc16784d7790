"""The capability table of docs/gateways.md. `python -m gateways.capabilities` prints it."""

from datetime import timedelta
from typing import get_args

from gateways.registry import GATEWAYS
from ledger.abilities import Ability, Kind

_COLUMNS = ("Gateway", "Call", "Sent by", "G1", "G2", "G3", "G4", "G5", "G6", "Note")
_ANSWERS = {True: "yes", False: "no", None: "?"}


def table() -> str:
    rows = [_COLUMNS, ("---",) * len(_COLUMNS)]
    for client in GATEWAYS.values():
        title = f"[{client.spec.title}](gateways/{client.spec.name}.md)"
        rows += [(title, kind, *_cells(client.spec.abilities.get(kind))) for kind in get_args(Kind)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(ability: Ability | None) -> tuple[str, ...]:
    if ability is None:
        return *("-",) * 7, "The gateway has no such call."
    keyed = ability.key_length is not None
    of_the_key = _span(ability.key_retention), _ANSWERS[ability.replays], _ANSWERS[ability.refuses_changes]
    return (
        "application" if ability.why_unsafe else "Tillwatch",
        _ANSWERS[keyed],
        "replay" if ability.lookup == "none" and ability.replay_window else ability.lookup,
        *(of_the_key if keyed else ("-",) * 3),
        ability.late_outcomes,
        ability.note,
    )


def _span(retention: timedelta | None) -> str:
    if retention is None:
        return "?"
    return f"{retention.days} days" if retention.days > 1 else f"{retention / timedelta(hours=1):g} h"


if __name__ == "__main__":
    print(table())
