"""The way of one API request: credentials, log, faults, idempotency key, handler."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from sandbox.account import Account, Host
from sandbox.faults import Gate, Mishap, Moment
from sandbox.payments import Refusal
from sandbox.wire import MONEY_OPERATIONS, Answer, Call, Rejected, Route

Handler = Callable[[Any, Call], Answer]

_BAD_GATEWAY = Answer(502, b"<html><body>502 Bad Gateway</body></html>", {"Content-Type": "text/html"})
_HANG_POLL_SECONDS = 0.02


async def serve(gateway: type[Account], host: Host, route: Route, handler: Handler, web_request: web.Request) -> Answer:
    call = Call(
        route=route,
        method=web_request.method,
        path=web_request.path,
        ids=web_request.match_info,
        query=web_request.rel_url.raw_query_string,
        headers=web_request.headers,
        body=await web_request.read(),
    )
    try:
        credential = gateway.credential(call)
        holder = host.accounts.get(credential)
        if holder is None:
            raise Rejected(401, "The credentials are not valid.")
        account = _identify(holder, call)
    except Rejected as rejected:
        return _error(gateway, rejected)
    with account.log.serving(call, credential) as logged:
        if credential in holder.valid_credentials:
            answer = await _answer_with_faults(account, call, handler, web_request)
        else:
            answer = gateway.error(401, "The credentials have been revoked.")
        logged.status = answer.status if answer else None
    return answer or _reset(web_request)


def _identify(holder: Account, call: Call) -> Account:
    """Find the account that the call is for, and fill in the call's key and payment."""
    account = holder.acting_for(call)
    with account.lock:
        call.key = account.idempotency_key(call)
        subject = account.subject(call)
        payment = account.ledger.owner(subject) if subject else None
        call.payment = payment.id if payment else subject
    return account


async def _answer_with_faults(account: Account, call: Call, handler: Handler, request: web.Request) -> Answer | None:
    mishap = account.faults.take_mishap(call)
    if delay := account.faults.take_delay(call):
        await asyncio.sleep(delay)
    if mishap.status is not None:
        return account.error(mishap.status, f"The sandbox was told to answer {mishap.status}.")
    answer = await _answer_once(account, call, handler, mishap) if mishap.acts or mishap.stores_error else None
    if mishap.loss == "502":
        return _BAD_GATEWAY
    if mishap.loss == "timeout":
        while request.transport is not None:  # noqa: ASYNC110 (aiohttp signals a hang-up only by cancelling handlers)
            await asyncio.sleep(_HANG_POLL_SECONDS)
    return None if mishap.loss else answer


async def _answer_once(account: Account, call: Call, handler: Handler, mishap: Mishap) -> Answer:
    """Act, unless the call's idempotency key has been used."""
    keyed = call.key and call.route.operation in MONEY_OPERATIONS and account.level != "no_keys"
    with account.lock:
        slot = account.key_slot(call) if keyed else None
        first = account.keys.claim(slot, call) if keyed else None
        answer = account.repeated(call, first) if first else None
    gate = account.faults.take_gate(call)
    to_store = None
    try:
        await _park(gate, "before")
        if answer is None:
            try:
                answer = to_store = _act(account, call, handler, mishap)
            except Rejected as rejected:
                answer = _error(type(account), rejected)
        await _park(gate, "after")
    finally:
        with account.lock:
            account.keys.finish(slot, call, to_store)
    return answer


def _act(account: Account, call: Call, handler: Handler, mishap: Mishap) -> Answer:
    call.declined = mishap.declined
    call.frozen = account.faults.take_frozen(call)
    with account.lock:
        if mishap.stores_error:
            if mishap.acts:
                with suppress(Refusal):
                    handler(account, call)
            return account.error(500, "The sandbox was told to fail.")
        try:
            return handler(account, call)
        except Refusal as refusal:
            return account.refused(call, refusal)


async def _park(gate: Gate | None, moment: Moment) -> None:
    if gate is not None and gate.when == moment:
        await gate.park()


def _error(gateway: type[Account], rejected: Rejected) -> Answer:
    return gateway.error(rejected.status, str(rejected), **rejected.details)


def _reset(request: web.Request) -> Answer:
    """Break the connection. aiohttp still wants an answer, which goes nowhere."""
    if request.transport is not None:
        # Closing with no linger sends a reset instead of an orderly end.
        request.transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
        request.transport.abort()
    return _BAD_GATEWAY
