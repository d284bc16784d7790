"""What a gateway guarantees about one money call. The intent rules obey this data and know no gateway by name."""

from datetime import timedelta
from typing import Literal

from msgspec import Struct

Kind = Literal["capture", "refund", "void", "charge"]


class Ability(Struct, frozen=True, kw_only=True):
    # G1: the longest idempotency key that it takes, or None if it takes none.
    key_length: int | None
    # G2: can a read find a call whose answer was lost? Only a "current" one can prove it absent.
    lookup: Literal["current", "lagging", "none"]
    # G3: how long a key is surely kept. None: not published, so no replay is trusted.
    key_retention: timedelta | None = None
    # G4: a repeat gives the first answer. G5: the same key with other parameters is refused. None: not published.
    replays: bool | None = None
    refuses_changes: bool | None = None
    # G6: how a late outcome is learnt.
    late_outcomes: Literal["status and webhook", "status", "webhook"] = "status and webhook"
    tagged: bool = True  # If not, the call is judged by what the payment shows.
    partial: bool = True
    note: str = ""

    @property
    def replay_window(self) -> timedelta:
        trusted = self.key_length is not None and self.replays
        return self.key_retention if trusted and self.key_retention else timedelta(0)

    @property
    def why_unsafe(self) -> str | None:
        """Why only the application may send this call, or None if we can."""
        if self.key_length is None:
            return "it takes no idempotency key"
        if self.lookup == "none" and not self.replay_window:
            return "a lost answer can be neither looked up nor replayed"
        return None
