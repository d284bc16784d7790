"""Every wait between tries and polls."""

import random
from datetime import datetime, timedelta

from msgspec import Struct

POLL_GAP_MAX = timedelta(hours=6)


class Timing(Struct, frozen=True):
    lease: timedelta
    call_timeout: timedelta
    retry_base: timedelta

    def backoff(self, tries: int, ceiling: timedelta = timedelta(hours=1), *, pace: float = 1.0) -> timedelta:
        """Doubles with each try. The jitter keeps all that failed together from coming back together."""
        doubled: timedelta = self.retry_base * pace * 2 ** min(max(tries - 1, 0), 24)
        return min(doubled, ceiling) * random.uniform(0.75, 1.0)

    def poll_at(self, since: datetime, now: datetime, horizon: timedelta, *, pace: float = 1.0) -> datetime | None:
        """Waits as long again as has passed, which backs off with no counter to store."""
        age = now - since
        return None if age > horizon else now + min(max(age, self.retry_base * pace), POLL_GAP_MAX)
