"""Looking for a charge's tag in a list of the whole account, where a gateway has no narrower lookup."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from datetime import datetime

from msgspec import Struct

from runtime.http import Line

_SHARED_SECONDS = 60  # A row that is listed late, behind newer ones, can go unseen for about this long.


class TagPage(Struct):
    ids: set[str | None]  # Of all its rows.
    subjects: dict[str, str]  # By tag.
    cursor: str | None


ReadPage = Callable[[Line, datetime, str | None], Awaitable[TagPage]]


class _Listing:
    """One way down a list, newest first. Whoever needs its next page first reads it, and the others wait."""

    def __init__(self, since: datetime, pages_max: int) -> None:
        self.since = since
        self.shared_until = time.monotonic() + _SHARED_SECONDS
        self.subjects: dict[str, str] = {}
        self.first_ids: set[str | None] = set()
        self.latest_ids: set[str | None] = set()
        self._pages_left = pages_max
        self._cursor: str | None = None
        self._page_read: asyncio.Event | None = None

    def answers(self, tag: str) -> bool:
        return tag in self.subjects or not self._pages_left

    async def read_on(self, line: Line, read_page: ReadPage) -> None:
        if page_read := self._page_read:
            await line.keep_alive()
            await page_read.wait()
            return
        page_read = self._page_read = asyncio.Event()
        try:
            page = await read_page(line, self.since, self._cursor)
        finally:
            self._page_read = None
            page_read.set()
        self.subjects = page.subjects | self.subjects
        self.first_ids, self.latest_ids = self.first_ids or page.ids, page.ids
        self._cursor, self._pages_left = page.cursor, self._pages_left - 1 if page.cursor else 0


class ChargeSearch:
    """Each search reads the newest rows itself. Older pages are shared, or a billing run would read them all anew for
    every charge."""

    def __init__(self, pages_max: int) -> None:
        self._pages_max = pages_max
        self._shared: dict[Hashable, _Listing] = {}

    async def subject_of(
        self, line: Line, tag: str, since: datetime, read_page: ReadPage, which_list: Hashable = None
    ) -> str | None:
        listing = _Listing(since, self._pages_max)
        while not listing.answers(tag):
            await listing.read_on(line, read_page)
            if not listing.answers(tag):
                listing = self._share_or_join(which_list, listing)
        return listing.subjects.get(tag)

    def _share_or_join(self, which_list: Hashable, listing: _Listing) -> _Listing:
        """The listing to go on with: the shared one, if it has been reached and goes as far back."""
        shared = self._shared.get(which_list)
        if shared and shared.since <= listing.since:
            return shared if listing.latest_ids & shared.first_ids else listing
        if (seconds := listing.shared_until - time.monotonic()) > 0:
            self._shared[which_list] = listing
            asyncio.get_running_loop().call_later(seconds, self._stop_sharing, which_list, listing)
        return listing

    def _stop_sharing(self, which_list: Hashable, listing: _Listing) -> None:
        if self._shared.get(which_list) is listing:
            del self._shared[which_list]
