"""How a crowd of callers is best divided into batches."""

import time
from collections.abc import Callable

_CROWD = 24  # Fewer are not worth a second round trip, or a wait.
_GATHER_SECONDS = 0.001  # A commit costs as much as a dozen events.
_LOOK_SECONDS = 0.05
_BUSY_SHARE = 0.65


class Pace:
    """A process whose own work is the limit takes half of its callers at a time, and serves the rest meanwhile.

    One that mostly waits, for a slow commit or for a core, gains more from fewer and fuller batches.
    """

    def __init__(self, cpu: Callable[[], float] = time.process_time, clock: Callable[[], float] = time.monotonic):
        self._cpu, self._clock = cpu, clock
        self._used, self._looked = cpu(), clock()
        self._is_busy = False

    def size(self, waiting: int, answered: int) -> int:
        """Of the next batch. Those just `answered` will be back."""
        if (elapsed := self._clock() - self._looked) >= _LOOK_SECONDS:
            used = self._cpu()
            self._is_busy = used - self._used > elapsed * _BUSY_SHARE
            self._used, self._looked = used, self._looked + elapsed
        return min(waiting, max((answered + waiting + 1) // 2, _CROWD)) if self._is_busy else waiting

    def pause(self, answered: int) -> float:
        return _GATHER_SECONDS if answered >= _CROWD and not self._is_busy else 0
