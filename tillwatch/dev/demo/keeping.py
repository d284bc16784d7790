"""The sandbox's books outlast a run, so that the payments of earlier runs can still be read, captured and refunded."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from sandbox import Merchant
from sandbox.payments import Payment
from tillwatch.dev.errors import DevError
from tillwatch.dev.files import write_private

_SAVE_SECONDS = 1


@contextmanager
def kept(merchant: Merchant, path: Path) -> Iterator[Merchant]:
    if path.exists():
        _restore(merchant, path)
    stop = threading.Event()
    saver = threading.Thread(target=_save_changes, args=(merchant, path, stop))
    saver.start()
    try:
        yield merchant
    finally:
        stop.set()
        saver.join()


def _restore(merchant: Merchant, path: Path) -> None:
    try:
        payments = msgspec.json.decode(path.read_bytes(), type=list[Payment])
    except msgspec.DecodeError as error:
        raise DevError(f"{path} does not hold the sandbox's books ({error}): remove it, or use another --dir") from None
    merchant.ledger.payments.update((each.id, each) for each in payments)
    merchant.ledger.entries.update((entry.id, entry) for each in payments for entry in each.entries)


def _save_changes(merchant: Merchant, path: Path, stop: threading.Event) -> None:
    saved, stopping = b"", False
    while not stopping:
        stopping = stop.wait(_SAVE_SECONDS)
        with merchant.lock:
            books = msgspec.json.encode(list(merchant.ledger.payments.values()))
        if books != saved:
            write_private(path, books.decode())
            saved = books
