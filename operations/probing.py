"""Trying G1 to G6 on a gateway's test mode. The calls are no intents, and belong to no order."""

import asyncio
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec.structs import replace
from typing_extensions import TypedDict

from gateways.common import unless_missing
from gateways.contract import Ask, Fault, check_fields
from ledger import evidence
from ledger.abilities import Ability, Kind
from ledger.errors import Conflict, Invalid, Unavailable
from ledger.intents import Answer, Intent, tag_and_key
from ledger.snapshots import Alias, Claim, MovementState, Snapshot
from operations.context import Context
from operations.inputs import Amount, Currency, GatewayId, Input, Slug, Token
from runtime.http import Line, NoAnswer, NotSent
from store import reads
from tenants.access import Caller
from tenants.accounts import Account

Guarantee = Literal["G1", "G2", "G3", "G4", "G5", "G6"]
Verdict = Literal["held", "did not hold", "not tried"]
Results = dict[Guarantee, tuple[bool | None, str]]

_LOOK_GAP_SECONDS = 0.5


class Finding(TypedDict):
    operation: Kind
    guarantee: Guarantee
    relied_on: bool
    verdict: Verdict
    detail: str


class Trial(Input):
    method: dict[Slug, Token]  # A saved test card, with which payments are made for the other calls.
    payment: GatewayId | None = None  # A captured test payment to refund a part of, in place of a new one.
    amount: Amount
    currency: Currency
    wait_seconds: float


class _CannotTry(Exception):
    pass


async def check(context: Context, caller: Caller, tenant_id: str, account_id: str, trial: Trial) -> list[Finding]:
    await context.admit(caller, "admin", tenant_id)
    account = await context.directory.account(tenant_id, account_id)
    if not account.client.is_surely_test:
        why = "is live" if account.row.mode == "live" else "has credentials that are not known to be test ones"
        raise Conflict("live_account", f"The account {why}, and the probes move money.")
    if trial.method:
        try:
            check_fields("method", trial.method, account.client.spec.method)
        except ValueError as error:
            raise Invalid("invalid_request", str(error)) from None
    probe = _Probe(context, account, trial)
    try:
        await account.client.check(probe.line)
    except (Fault, NoAnswer, NotSent) as error:
        refusal = Conflict if isinstance(error, Fault) and error.kind == "credentials" else Unavailable
        raise refusal("gateway_check_failed", f"The credentials could not be checked: {error}.") from None
    abilities = account.client.spec.abilities
    return [each for kind in abilities for each in _findings(kind, abilities[kind], await probe.run(kind))]


def _findings(kind: Kind, ability: Ability, results: Results) -> list[Finding]:
    relied_on = {"G1": True, "G2": ability.lookup != "none", "G3": ability.replay_window, "G4": ability.replays}
    relied_on |= {"G5": ability.refuses_changes, "G6": True}
    verdicts: dict[bool | None, Verdict] = {True: "held", False: "did not hold", None: "not tried"}
    return [
        {
            "operation": kind,
            "guarantee": guarantee,
            "relied_on": bool(relied_on[guarantee]) and ability.why_unsafe is None,
            "verdict": verdicts[held],
            "detail": detail,
        }
        for guarantee, (held, detail) in sorted(results.items())
    ]


def _state(intent: Intent, snapshot: Snapshot) -> MovementState | None:
    """How the payment shows the call, found as if its answer had been lost."""
    if intent.kind == "void":
        return "succeeded" if evidence.was_released(intent, snapshot) else None
    if intent.kind == "charge":
        ended: MovementState = "failed" if snapshot.status == "failed" else "pending"
        return None if snapshot.tag != intent.tag else "succeeded" if snapshot.captured else ended
    return next((each.state for each in evidence.movements_like(intent, snapshot) if each.tag == intent.tag), None)


class _Probe:
    def __init__(self, context: Context, account: Account, trial: Trial) -> None:
        self._database = context.database
        self._account = account
        self._client = account.client
        self._trial = trial
        self.line = Line(context.sessions, context.timing.call_timeout.total_seconds(), self._pace)

    async def _pace(self) -> None:
        await asyncio.sleep(1 / self._account.row.requests_per_second)

    async def run(self, kind: Kind) -> Results:
        results: Results = {}
        why = "it would take as long as the key is kept"
        try:
            if unsafe := self._account.ability(kind).why_unsafe:
                raise _CannotTry(f"Tillwatch never sends this call: {unsafe}")
            await self._try(kind, results)
        except (_CannotTry, Fault, NoAnswer, NotSent, ValueError) as error:
            why = str(error)
        return {guarantee: results.get(guarantee, (None, why)) for guarantee in get_args(Guarantee)}

    async def _try(self, kind: Kind, results: Results) -> None:
        intent, before = await self._set_up(kind)
        first = await self._accepted(intent, before)
        again = await self._send(intent, before)
        if again.outcome in ("busy", "unavailable"):
            raise _CannotTry(f"the repeat was turned away ({again.code})")
        same = (again.outcome, again.gateway_id) == (first.outcome, first.gateway_id)
        results["G4"] = same, "the repeat got " + ("the first answer" if same else again.code or "a new id")
        subject = intent.payment_id or first.gateway_id or ""
        after = await self._look(subject, lambda shown: _state(intent, shown) in ("succeeded", "failed"))
        results["G1"] = _acted_once(intent, first, again, after)
        results["G2"] = await self._lookup(intent, subject, after)
        state = _state(intent, after)
        results["G6"] = (
            (True, f"it shows as {state}") if state in ("succeeded", "failed") else (None, "no end was seen")
        )
        results["G5"] = await self._changed(intent, before)

    async def _lookup(self, intent: Intent, subject: str, after: Snapshot) -> tuple[bool | None, str]:
        if self._account.ability(intent.kind).lookup == "none":
            return None, "the gateway has no lookup"
        found = _state(intent, after) is not None
        if intent.kind == "charge":
            lead = await self._client.find_charge(self.line, intent)
            found = lead is not None and await self._payment_behind(lead) == subject
        return found, f"a lookup {'finds' if found else 'does not find'} it without its answer"

    async def _payment_behind(self, lead: str) -> str | None:
        result = await self._client.read(self.line, Ask(subject=lead))
        return result.payment_id if isinstance(result, Alias) else lead

    async def _changed(self, intent: Intent, before: Snapshot | None) -> tuple[bool | None, str]:
        if intent.kind == "void":
            return None, "a void has no amount to change"
        answer = await self._send(replace(intent, amount=intent.amount // 2), before)
        if answer.outcome in ("busy", "unavailable"):
            return None, f"the call was turned away ({answer.code})"
        refused = answer.outcome != "accepted"
        return refused, f"another amount was refused ({answer.code})" if refused else "another amount was not refused"

    async def _set_up(self, kind: Kind) -> tuple[Intent, Snapshot | None]:
        """A refund is for a fifth, so that nothing but the key stands in the way of a second one."""
        trial = self._trial
        if kind == "refund" and trial.payment:
            payment_id = trial.payment
        elif not trial.method or self._account.ability("charge").why_unsafe:
            raise _CannotTry("it needs a saved test method" + (", or a test payment" if kind == "refund" else ""))
        elif kind == "charge":
            return self._intent(kind, None, trial.amount, trial.currency), None
        else:
            charge = replace(self._intent("charge", None, trial.amount, trial.currency), final=kind == "refund")
            payment_id = (await self._accepted(charge, None)).gateway_id or ""
        before = await self._look(payment_id, lambda shown: bool(shown.refundable or shown.held))
        amount = before.refundable // 5 if kind == "refund" else before.held
        if not amount:
            raise _CannotTry(f"the payment {payment_id} has nothing to {kind}")
        return self._intent(kind, payment_id, amount, before.currency), before

    def _intent(self, kind: Kind, payment_id: str | None, amount: int, currency: str) -> Intent:
        (tenant_id, account_id), now, name = self._account.key, datetime.now(UTC), f"check-{secrets.token_hex(6)}"
        tag, idempotency_key = tag_and_key("probe", tenant_id, name, name, self._account.ability(kind))
        return Intent(
            tenant_id=tenant_id,
            order_id=name,
            key=name,
            number=1,
            kind=kind,
            account_id=account_id,
            payment_id=payment_id,
            amount=amount,
            currency=currency,
            method=self._trial.method if kind == "charge" else None,
            request={},
            tag=tag,
            idempotency_key=idempotency_key,
            identity=self._account.row.identity,
            due_at=now,
            not_before=now,
            retry_until=now,
            max_attempts=1,
            created_at=now,
            updated_at=now,
        )

    async def _send(self, intent: Intent, before: Snapshot | None) -> Answer:
        wire = self._client.prepare(intent, before, self._account.outward_reference(intent.order_id))
        return await self._client.send(self.line, intent, wire)

    async def _accepted(self, intent: Intent, before: Snapshot | None) -> Answer:
        answer = await self._send(intent, before)
        if answer.outcome != "accepted":
            raise _CannotTry(f"the gateway did not accept the {intent.kind} ({answer.code})")
        return answer

    async def _look(self, subject: str, is_enough: Callable[[Snapshot], bool]) -> Snapshot:
        """Reads until the payment shows enough, or the wait is over."""
        deadline = time.monotonic() + self._trial.wait_seconds
        while True:
            snapshot = await self._read(subject)
            if snapshot and (is_enough(snapshot) or time.monotonic() > deadline):
                return snapshot
            if time.monotonic() > deadline:
                hint = "" if self._client.spec.readable else ": do its webhooks reach `tillwatch serve`?"
                raise _CannotTry(f"the gateway shows no payment {subject}{hint}")
            await asyncio.sleep(_LOOK_GAP_SECONDS)

    async def _read(self, subject: str) -> Snapshot | None:
        tenant_id, account_id = self._account.key
        ask = Ask(subject=subject, has_order=True, has_refund_intents=True, claims=[Claim("captured")])
        if not self._client.spec.readable:
            rows = await self._database.run(reads.facts_of, tenant=tenant_id, account=account_id, subject=subject)
            ask.facts = [row.facts for row in rows]
        result = await unless_missing(self._client.read(self.line, ask))
        return result if isinstance(result, Snapshot) else None


def _acted_once(intent: Intent, first: Answer, again: Answer, after: Snapshot) -> tuple[bool | None, str]:
    made = {first.gateway_id, again.gateway_id} - {None}
    shown = [each for each in evidence.movements_like(intent, after) if each.tag == intent.tag]
    if len(made) > 1 or len(shown) > 1:
        return False, f"one key made two {intent.kind}s"
    if again.outcome != "accepted" and intent.kind in ("capture", "void"):
        return None, "the repeat was refused, which the payment's state alone would cause"
    return True, f"two calls with one key made one {intent.kind}"
