"""Moving everything that is sealed to the first master key, while the service runs."""

from collections import Counter
from collections.abc import AsyncIterator, Callable

from typing_extensions import TypedDict

from ledger.errors import Unavailable
from operations.context import Context
from store.sealed import COLUMNS, Sealed, SealedColumn, Survey
from tenants.access import Caller
from tenants.sealing import HEADER_SIZE

_STRETCH_ROWS = 5000
_RESEAL_ROWS = 100  # A body may be a mebibyte.


class KeyUse(TypedDict):
    key: str
    standing: str  # sealing, opening or missing
    values: dict[str, int]  # By table.


class KeyStatus(TypedDict):
    keys: list[KeyUse]
    done: bool  # Everything is under the sealing key.


class Resealed(KeyStatus):
    resealed: int
    unopened: int


async def status(context: Context, caller: Caller) -> KeyStatus:
    caller.require("owner", None)
    sealer = context.sealer
    uses: dict[bytes, Counter[str]] = {key_id: Counter() for key_id in sealer.key_ids}
    for column in COLUMNS:
        after = column.start
        while survey := await _survey(context, column, after):
            after = survey.last
            for key_id, count in survey.counts.items():
                uses.setdefault(bytes.fromhex(key_id), Counter())[column.table] += count
    standings = dict.fromkeys(sealer.key_ids, "opening") | {sealer.key_id: "sealing"}
    return {
        "keys": [
            {"key": key_id.hex(), "standing": standings.get(key_id, "missing"), "values": dict(counts)}
            for key_id, counts in uses.items()
        ],
        "done": not any(counts for key_id, counts in uses.items() if key_id != sealer.key_id),
    }


async def reseal(context: Context, caller: Caller, progress: Callable[[int], object]) -> Resealed:
    """Safe to interrupt and to repeat. It ends with a fresh count, since other processes go on sealing."""
    caller.require("owner", None)
    sealer = context.sealer
    resealed = unopened = 0
    for column in COLUMNS:
        async for batch in _under_other_keys(context, column):
            changes = []
            for row in batch:
                owner = column.owner(row.key)
                try:
                    plain = sealer.open(row.value, *owner)
                except Unavailable:
                    unopened += 1
                else:
                    changes.append((row.key, row.value[:HEADER_SIZE], sealer.seal(plain, *owner)))
            if changes:
                [written] = await context.database.run(column.replace, rows=changes)
                resealed += written.count
                progress(resealed)
    return {**await status(context, caller), "resealed": resealed, "unopened": unopened}


async def _survey(context: Context, column: SealedColumn, after: list[str]) -> Survey | None:
    size = len(context.sealer.key_id)
    return next(iter(await context.database.run(column.survey, after=after, size=size, stretch=_STRETCH_ROWS)), None)


async def _under_other_keys(context: Context, column: SealedColumn) -> AsyncIterator[list[Sealed]]:
    master, after = context.sealer.key_id, column.start
    bounds = {"master": master, "size": len(master), "stretch": _STRETCH_ROWS, "limit": _RESEAL_ROWS}
    while survey := await _survey(context, column, after):
        if survey.counts.keys() <= {master.hex()}:
            after = survey.last
            continue
        while rows := await context.database.run(column.under_other_keys, after=after, **bounds):
            yield rows
            after = rows[-1].key
