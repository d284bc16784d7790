"""POST /webhooks/{tenant}/{account}, and /webhooks/_platform/{platform}."""

import hmac
import re
import time

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ingest.rejections import Rejections
from ledger.errors import NotFound, Refusal, Unavailable
from operations.context import Context
from operations.recording import Recorder
from runtime.asgi import problem, read_body
from runtime.http import Line
from tenants.accounts import PLATFORM_PLACE, Account
from tenants.platforms import Platforms
from verify.events import Delivery, Event, NotAuthentic

WEBHOOK_PATH = re.compile(r"/webhooks/(?P<tenant>[^/]+)/(?P<account>[^/]+)(?:/(?P<token>.*))?")
BODY_BYTES_MAX = 1 << 20
_FETCH_SECONDS = 4  # For a certificate. Gateways give us about five to answer.


class WebhookEndpoint:
    def __init__(self, context: Context) -> None:
        self._directory = context.directory
        self._platforms = Platforms(context.database, context.sealer, context.directory.public_url)
        self._recorder = Recorder(context)
        self._rejections = Rejections(context.database)
        self._line = Line(context.sessions, _FETCH_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._take(scope, receive)
        except NotAuthentic as error:
            await problem(Refusal(error.code, error.detail), 400)(scope, receive, send)
        except Refusal as refusal:
            await problem(refusal)(scope, receive, send)
        except ClientDisconnect:
            return
        else:
            headers = [(b"content-length", b"%d" % len(answer)), (b"content-type", b"text/plain")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": answer})

    async def _take(self, scope: Scope, receive: Receive) -> bytes:
        place = scope["path_params"]
        if place["tenant"] == PLATFORM_PLACE and not place["token"]:
            return await self._take_for_platform(place["account"], scope, receive)
        account = await self._directory.account(place["tenant"], place["account"])
        token = "" if account.client.signs_webhooks else account.secrets.url_token
        if not hmac.compare_digest(token.encode(), place["token"].encode()):
            raise NotFound("account_not_found", "There is no such account.")
        delivery = await _delivery(scope, receive, account.client.link.webhook_url)
        events = await self._verify(account, delivery)
        # A gateway stops resending once it sees a 2xx, so answering before the commit would let a crash lose the event.
        await self._recorder.record(account, events, delivery.body)
        return account.client.spec.acknowledgement

    async def _take_for_platform(self, platform_id: str, scope: Scope, receive: Receive) -> bytes:
        platform = await self._platforms.get(platform_id)
        delivery = await _delivery(scope, receive, platform.client.link.webhook_url)
        if not platform.secrets.webhook_secrets:
            raise Unavailable("no_secret", "The platform has no webhook secret yet.")
        try:
            events = platform.client.receive_for_platform(delivery, platform.secrets.webhook_secrets)
        except NotAuthentic as error:
            await self._platforms.note_rejection(platform_id, error.detail)
            raise
        for event in events:
            # An event of no tenant's is not kept, since there is nobody whose data it would be.
            if event.merchant and (route := await self._platforms.route(platform.row, event.merchant)):
                account = await self._directory.account(route.tenant_id, route.id)
                await self._recorder.record(account, [event], delivery.body)
        return platform.client.spec.acknowledgement

    async def _verify(self, account: Account, delivery: Delivery) -> list[Event]:
        if account.awaits_secret:
            refusal = Unavailable("no_secret", "The account has no webhook secret yet.")
            self._rejections.count(account.key, refusal.code, refusal.detail)
            raise refusal
        try:
            return await account.client.receive(delivery, account.secrets.webhook_secrets, self._line)
        except NotAuthentic as error:
            self._rejections.count(account.key, error.code, error.detail)
            raise


async def _delivery(scope: Scope, receive: Receive, url: str) -> Delivery:
    headers = _headers(scope)
    return Delivery(await read_body(receive, headers.get("content-length"), BODY_BYTES_MAX), headers, url, time.time())


def _headers(scope: Scope) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    return headers
