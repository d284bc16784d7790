"""One attempt at a money call. Its row was committed before this runs."""

import asyncio
import time

import structlog
from msgspec.structs import replace

from gateways.common import SECRET_LENGTH_MIN
from gateways.contract import Fault
from handlers.applying import ACTOR, attach_charge
from handlers.budget import Budgets
from ledger import sending
from ledger.errors import Unavailable
from ledger.intents import Answer, Intent
from ledger.names import is_gateway_id
from operations.books import Books
from operations.context import Context
from operations.journal import Change
from runtime.http import LeaseLapsed, Line, NoAnswer, NotSent
from store.reads import URGENT
from tenants.accounts import Account

_RECORD_GAP_SECONDS = 0.25

log = structlog.get_logger()


async def send(context: Context, budgets: Budgets, account: Account, intent: Intent, lease_until: float) -> None:
    line = budgets.line(account, lease_until=lease_until)
    answer = await _attempt(line, account, intent)
    await _record(context, intent, answer, lease_until)
    detail = answer.detail or f"the gateway answered {answer.code}"
    if answer.outcome == "unavailable":
        await budgets.failed(
            account.key, Fault("unreachable" if answer.code == "unreachable" else "credentials", detail)
        )
    # Any other passing refusal concerns this payment alone.
    elif answer.outcome == "busy" and line.last_status == 429:
        await budgets.failed(account.key, Fault("rate_limited", detail))


async def _record(context: Context, intent: Intent, answer: Answer, lease_until: float) -> None:
    """An answer that is not recorded turns its attempt unknown, so this is tried for as long as it would count."""
    while True:
        try:
            return await context.journal.submit(_recorded(intent, answer))
        except Unavailable:
            if time.monotonic() > lease_until:
                raise
            log.warning("answer not recorded yet", tenant=intent.tenant_id, subject=intent.subject)
            await asyncio.sleep(_RECORD_GAP_SECONDS)


async def _attempt(line: Line, account: Account, intent: Intent) -> Answer:
    assert intent.wire is not None
    try:
        answer = await account.client.send(line, intent, intent.wire)
    except LeaseLapsed:
        return Answer("not_sent", "lease_expired")
    except NotSent as error:
        return Answer("unavailable", "unreachable", str(error))
    except (NoAnswer, Unavailable) as error:
        return Answer("unknown", "no_answer", str(error))
    except Exception as error:
        log.exception("answer not understood", tenant=intent.tenant_id, tag=intent.tag)
        return Answer("unknown", "unreadable_answer", type(error).__name__)
    gateway_id = answer.gateway_id if answer.gateway_id and is_gateway_id(answer.gateway_id) else None
    return replace(
        answer, code=_tidy(answer.code, account), detail=_tidy(answer.detail, account), gateway_id=gateway_id
    )


def _tidy(text: str | None, account: Account) -> str | None:
    """A gateway's words are stored and shown, and some gateways quote the credentials or the webhook's URL."""
    if text is None:
        return None
    secrets = account.secrets
    for secret in (*secrets.credentials.values(), *secrets.webhook_secrets, secrets.url_token):
        text = text.replace(secret, "[hidden]") if len(secret) >= SECRET_LENGTH_MIN else text
    return "".join(filter(str.isprintable, text[:500]))


def _recorded(sent: Intent, answer: Answer) -> Change[None]:
    made = answer.gateway_id if sent.kind == "charge" else None

    def apply(books: Books) -> None:
        before = books.dossier(sent.order_id).intents[sent.key]
        intent = sending.record(before, len(sent.attempts), answer, books.now, books.timing)
        if intent == before:
            return
        intent = books.put_intent(intent)
        if made:
            attach_charge(books, intent, made)
        books.post(ACTOR)
        if answer.outcome in ("busy", "unavailable", "not_sent"):
            books.owe_look(intent)
        elif not made or intent.subject != made:
            books.owe(intent.account_id, intent.subject, URGENT)

    return Change(
        tenant_id=sent.tenant_id,
        apply=apply,
        orders=[sent.order_id],
        payments=[(sent.account_id, made)] if made else (),
    )
