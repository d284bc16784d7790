"""Accepting intents, and asking after them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, get_args

from msgspec.structs import replace
from typing_extensions import TypedDict

from gateways.contract import check_fields
from ledger import accepting, shadow
from ledger.abilities import Kind
from ledger.errors import Conflict, Invalid, NotFound
from ledger.intents import Intent, State
from ledger.orders import Dossier
from operations import paging
from operations.books import Books
from operations.context import Context
from operations.inputs import NewIntent
from operations.journal import Change
from operations.orders import NEWEST
from operations.paging import Page
from operations.views import IntentView, intent_view
from store import listings
from store.reads import BACKGROUND
from tenants.access import Caller
from tenants.accounts import Account


class ShadowLine(TypedDict):
    intent: IntentView
    would: Literal["send", "refuse"]
    finding: shadow.Finding
    gateway_shows: tuple[int, ...]


def intent_in(books: Books, order_id: str, key: str) -> Intent:
    intents = books.dossier(order_id).intents
    if key not in intents:
        raise NotFound("intent_not_found", "The order has no such intent.")
    return intents[key]


async def accept(
    context: Context, caller: Caller, tenant_id: str, order_id: str, key: str, new: NewIntent, wait: float = 0
) -> tuple[IntentView, bool]:
    """The intent, and whether it is new. Makes no gateway call."""
    await context.admit(caller, "app", tenant_id)
    request = accepting.Request(**dict(new))
    accounts = await context.directory.accounts_of(tenant_id)
    installation = await context.directory.installation_id()

    def apply(books: Books) -> tuple[IntentView, bool]:
        dossier = books.dossier(order_id)
        if key in dossier.intents:
            accepting.check_repeat(dossier.intents[key], request)
            return intent_view(books, dossier.intents[key]), False
        if books.tenant.state != "open":
            raise Conflict("tenant_closed", f"The tenant is {books.tenant.state}, and takes no new intents.")
        intent = books.put_intent(_new_intent(books, dossier, key, request, accounts, installation), "intent.accepted")
        books.post(caller.actor)
        if intent.state != "shadowed":
            books.owe_look(intent)
        elif look_at := shadow.next_look([intent], (intent.account_id, intent.subject), books.now, books.timing):
            books.owe(intent.account_id, intent.subject, BACKGROUND, look_at)
        return intent_view(books, intent), True

    view, created = await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id]))
    return await get(context, caller, tenant_id, order_id, key, wait) if wait else view, created


def _new_intent(
    books: Books,
    dossier: Dossier,
    key: str,
    request: accepting.Request,
    accounts: dict[str, Account],
    installation: str,
) -> Intent:
    payment = None if request.kind == "charge" else accepting.choose_payment(dossier, request)
    account = _account(books, dossier, accounts, payment.account_id if payment else request.account, request.kind)
    destination = accepting.Destination(
        installation=installation,
        account_id=account.row.id,
        identity=account.row.identity,
        ability=account.ability(request.kind),
        shadow=account.row.shadow,
    )
    intent = accepting.accept(dossier, key, request, payment, destination, books.now)
    if intent.state != "scheduled":
        return intent
    try:
        if intent.kind == "charge":
            check_fields("method", intent.method or {}, account.client.spec.method)
        reference = account.outward_reference(dossier.order.reference)
        return replace(intent, wire=account.client.prepare(intent, payment.snapshot if payment else None, reference))
    except ValueError as error:
        raise Invalid("invalid_request", str(error)) from None


def _account(books: Books, dossier: Dossier, accounts: dict[str, Account], named: str | None, kind: Kind) -> Account:
    if named is not None and named not in accounts:
        raise Invalid("account_not_found", f"The tenant has no account {named}.")
    if named is not None and kind != "charge":
        return accounts[named]
    mode = dossier.order.mode or ("live" if books.tenant.live else "test")
    fitting = [each for each in accounts.values() if each.row.mode == mode and named in (None, each.row.id)]
    if not fitting:
        raise Conflict("mode_mismatch", f"The order must be charged on a {mode} account.")
    if len(fitting) > 1:
        raise Invalid("account_ambiguous", f'Say which account, with "account": {", ".join(sorted(accounts))}.')
    return fitting[0]


async def get(context: Context, caller: Caller, tenant_id: str, order_id: str, key: str, wait: float = 0) -> IntentView:
    """Waits until the intent is settled or needs a person."""
    await context.admit(caller, "read", tenant_id)

    def is_decided(books: Books) -> bool:
        intent = intent_in(books, order_id, key)
        return intent.needs_review or not intent.unsettled

    books = await context.viewer.until(tenant_id, order_id, is_decided, wait)
    return intent_view(books, intent_in(books, order_id, key))


async def places(
    context: Context,
    tenant_id: str,
    states: Sequence[State],
    *,
    kind: Kind | None = None,
    account: str | None = None,
    needs_review: bool = False,
    limit: int,
    cursor: str | None,
) -> tuple[Sequence[listings.IntentPlace], str | None]:
    at, tie = paging.place_of(cursor, tuple[datetime, str], NEWEST)
    statement = listings.intents_of_kind if (kind or account) and "succeeded" in states else listings.intents
    rows = await context.database.run(
        listings.intents_for_review if needs_review else statement,
        tenant=tenant_id,
        among=states,
        kind=kind,
        kinds=[kind] if kind else get_args(Kind),
        account=account,
        at=at,
        tie=tie,
        limit=limit + 1,
    )
    return paging.cut(rows, limit, lambda row: (row.created_at, row.tag))


async def page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    states: Sequence[State] = (),
    kind: Kind | None = None,
    account: str | None = None,
    needs_review: bool = False,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[IntentView]:
    """Newest first."""
    await context.admit(caller, "read", tenant_id)
    rows, next_cursor = await places(
        context,
        tenant_id,
        sorted(set(states)) or get_args(State),
        kind=kind,
        account=account,
        needs_review=needs_review,
        limit=limit,
        cursor=cursor,
    )
    books = await context.viewer.books(tenant_id, [row.order_id for row in rows])
    return {
        "items": [intent_view(books, intent_in(books, row.order_id, row.key)) for row in rows],
        "next_cursor": next_cursor,
    }


async def shadow_report(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    differences_only: bool = False,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[ShadowLine]:
    """With `differences_only`, a page may be short or empty and still have a next one."""
    await context.admit(caller, "read", tenant_id)
    rows, next_cursor = await places(context, tenant_id, ["shadowed"], limit=limit, cursor=cursor)
    books = await context.viewer.books(tenant_id, [row.order_id for row in rows])
    lines: list[ShadowLine] = []
    for row in rows:
        intent = intent_in(books, row.order_id, row.key)
        comparison = shadow.compare(intent, books.dossier(row.order_id))
        if comparison.finding != "same" or not differences_only:
            lines.append(
                {
                    "intent": intent_view(books, intent),
                    "would": "refuse" if intent.code else "send",
                    "finding": comparison.finding,
                    "gateway_shows": comparison.shown,
                }
            )
    return {"items": lines, "next_cursor": next_cursor}
