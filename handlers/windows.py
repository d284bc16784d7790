"""How many requests each account may have open at its gateway. Pure."""

from runtime.wakeups import AccountKey

REQUESTS_MAX = 800
REQUESTS_MIN = 8  # So that a few payments whose reads hang do not hold up the rest.


class Windows:
    """A gateway that is too busy to answer in time only gets busier if every timeout is followed by a full window."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._narrowed: dict[AccountKey, float] = {}

    def of(self, account: AccountKey) -> int:
        return int(self._narrowed.get(account, REQUESTS_MAX))

    def note(self, account: AccountKey, seconds: float, *, answered: bool) -> None:
        if not answered and seconds > self._timeout / 2:
            self._narrowed[account] = max(self.of(account) / 2, REQUESTS_MIN)
        elif answered and (width := self._narrowed.pop(account, None)):
            # Quick answers double it in one round, and slow ones add one.
            width += 1 if seconds < self._timeout / 4 else 1 / width
            if width < REQUESTS_MAX:
                self._narrowed[account] = width
