"""Spending an account's budget on its due reads: one by one, or a window of them by the gateway's list. Pure."""

from collections import defaultdict

from msgspec import Struct

from handlers.windows import REQUESTS_MAX
from store.reads import URGENT, Candidate

PAGE_SIZE = 100
_SINGLES_MAX = REQUESTS_MAX // 2  # So that one claim is read while the last is written.
# A list is slower than a single read, so with budget to spare it must replace many.
_WINDOW_MIN_WITH_BUDGET, _WINDOW_MIN_WITHOUT = 20, 3


class Plan(Struct):
    singles: list[str]
    windows: list[list[str]]  # Each holds payments created close together.

    @property
    def cost(self) -> int:
        return len(self.singles) + len(self.windows)


def is_short(tokens: int, wanted: int) -> bool:
    """The budget, and not the size of a claim, is what limits single reads."""
    return tokens < min(wanted, _SINGLES_MAX)


def plan(candidates: list[Candidate], tokens: int, room: int, *, may_list: bool) -> Plan:
    """Candidates come most urgent first, and are served in that order, each bringing its window with it."""
    made_at: dict[str, int | None] = {}
    for each in candidates:
        made_at.setdefault(each.subject, None if each.priority == URGENT else each.made_at)
    fewest = _WINDOW_MIN_WITHOUT if is_short(tokens, min(room, len(made_at))) else _WINDOW_MIN_WITH_BUDGET
    window_of = _windows(made_at, fewest) if may_list else {}
    chosen, taken = Plan([], []), set[int]()
    for subject, second in made_at.items():
        if chosen.cost >= tokens or room <= 0 or len(chosen.singles) >= _SINGLES_MAX:
            break
        window = window_of.get(second)
        if window is None:
            chosen.singles.append(subject)
            room -= 1
        elif id(window) not in taken:
            taken.add(id(window))
            chosen.windows.append(window[: max(room, PAGE_SIZE)])
            room -= len(window)
    return chosen


def _windows(made_at: dict[str, int | None], fewest: int) -> dict[int | None, list[str]]:
    """A list is bounded in whole seconds, so a window takes whole seconds while they fit a page."""
    by_second: defaultdict[int, list[str]] = defaultdict(list)
    for subject, second in made_at.items():
        if second is not None:
            by_second[second].append(subject)
    window_of: dict[int | None, list[str]] = {}
    window: list[str] = []
    for second in sorted(by_second):
        if len(window) + len(by_second[second]) > PAGE_SIZE:
            window = []
        window += by_second[second]
        window_of[second] = window
    return {second: window for second, window in window_of.items() if len(window) >= fewest}
