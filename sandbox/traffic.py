"""What an account remembers of its API calls: the request log and the idempotency keys."""

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sandbox.wire import Answer, Call, Operation


@dataclass(slots=True)
class Request:
    operation: Operation
    method: str
    path: str
    key: str | None
    body: bytes
    credential: str
    status: int | None  # None until it is answered, and for good if it never is.
    at: float
    query: str
    headers: dict[str, str]
    payment: str | None


class RequestLog:
    """Written only by the server's thread."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.most_reads: Counter[str | None] = Counter()
        self._open_reads: Counter[str | None] = Counter()

    @contextmanager
    def serving(self, call: Call, credential: str) -> Iterator[Request]:
        request = Request(
            operation=call.route.operation,
            method=call.method,
            path=call.path,
            key=call.key,
            body=call.body,
            credential=credential,
            status=None,
            at=time.monotonic(),
            query=call.query,
            headers=dict(call.headers),
            payment=call.payment,
        )
        self.requests.append(request)
        self._open_reads[call.payment] += call.reads_payment
        self.most_reads[call.payment] = max(self.most_reads[call.payment], self._open_reads[call.payment])
        try:
            yield request
        finally:
            self._open_reads[call.payment] -= call.reads_payment


@dataclass(slots=True)
class KeyUse:
    call: Call
    answer: Answer | None = None  # None while the call is running.


class KeyStore:
    """Idempotency keys. The caller holds the account's lock."""

    def __init__(self) -> None:
        self._uses: dict[Hashable, KeyUse] = {}

    def claim(self, slot: Hashable, call: Call) -> KeyUse | None:
        """Take the key for this call, or return the earlier use that has it."""
        use = self._uses.setdefault(slot, KeyUse(call))
        return None if use.call is call else use

    def finish(self, slot: Hashable, call: Call, answer: Answer | None) -> None:
        """Store the answer of the call that took the key; with no answer, free the key."""
        use = self._uses.get(slot)
        if use is None or use.call is not call:
            return
        if answer is None:
            del self._uses[slot]
        else:
            use.answer = answer

    def forget(self) -> None:
        self._uses = {slot: use for slot, use in self._uses.items() if use.answer is None}
