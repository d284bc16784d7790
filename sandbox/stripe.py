"""Stripe's API and webhooks."""

import hmac
import json
from bisect import insort
from dataclasses import replace
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Any, Self

import msgspec

from sandbox.account import Host, Level
from sandbox.books import Change
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Kind, Outcome, Payment, Refusal, SavedMethod
from sandbox.stripe_objects import (
    API_VERSION,
    CARD_DECLINED,
    Session,
    entry_object,
    events_of,
    intent_metadata,
    intent_object,
    release_refunds,
    session_object,
    thin_twin,
    to_wire,
    wire_scale,
)
from sandbox.stripe_params import PAGING, Params, invalid
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, random_text, route

_ID_SHAPES = {
    "account": ("acct_1", 15),
    "payment": ("pi_", 24),
    "charge": ("ch_", 24),
    "refund": ("re_", 24),
    "dispute": ("du_", 24),
    "session": ("cs_test_", 58),
    "event": ("evt_", 24),
    "customer": ("cus_", 14),
    "method": ("pm_", 24),
    "webhook_secret": ("whsec_", 32),
}
_THREE_DECIMALS = ("BHD", "JOD", "KWD", "OMR", "TND")
_ERROR_CODES = {404: "resource_missing", 409: "idempotency_key_in_use", 429: "rate_limit"}
_REFUSAL_CODES = {
    "bad_amount": "parameter_invalid_integer",
    "too_much": "amount_too_large",
    "already_refunded": "charge_already_refunded",
    "single_capture": None,
}
_ENTRY_KINDS: dict[str, Kind] = {"charges": "charge", "refunds": "refund", "disputes": "dispute"}
_EVENT_TYPES_MAX = 20
_EVENT_SECONDS = 30 * 24 * 3600

_created = attrgetter("created")


class StripeMerchant(Merchant):
    gateway = "stripe"

    def __init__(self, host: Host, level: Level) -> None:
        super().__init__(host, level)
        self.platform = self
        self.refunds_releases = False  # As for a merchant whose own calls use an API version before 2025-03-31.
        self._connected: dict[str, Self] = {}
        # Each session is here under its own id, and under its payment's once it has one.
        self._sessions: dict[str, Session] = {}
        self._events_by_time: list[Event] = []  # The clock can be moved back.

    def connect(self) -> Self:
        """A connected account: called with this one's key and `Stripe-Account`, and signed for with its secrets."""
        connected = type(self)(self.host, self.level)
        connected.platform = self
        connected.api_key, connected.webhook_secrets = self.api_key, self.webhook_secrets
        with self.lock:
            self._connected[connected.account_id] = connected
        return connected

    def open_session(self, amount: int, currency: str = "USD", reference: str | None = None) -> str:
        with self.lock:
            self.ledger.check_amount(amount, currency)
            session = Session(self.new_id("session"), amount, currency, reference, int(self.ledger.now()))
            self._sessions[session.id] = session
            return session.id

    def complete_session(self, sid: str, outcome: Outcome = "captured") -> str:
        """The customer tries to pay. After a failure the session stays open, and the next try uses the same intent."""
        with self.lock:
            session = self._open_session(sid)
            payment = session.payment = session.payment or self.ledger.open(session.amount, session.currency)
            self._sessions[payment.id] = session
            self.ledger.attempt(payment, outcome)
            return payment.id

    def expire_session(self, sid: str) -> None:
        with self.lock:
            session = self._open_session(sid)
            session.status = "expired"
            self._emit("checkout.session.expired", session_object(session), session.payment)

    def _open_session(self, sid: str) -> Session:
        session = self._sessions[sid]
        if session.status != "open":
            raise Refusal("wrong_state", f"The session is {session.status}.")
        return session

    # Identity, errors and keys.

    def credentials(self) -> Json:
        connected = {} if self.platform is self else {"stripe_account": self.account_id}
        return {"api_key": self.platform.api_key, **connected}

    def acting_for(self, call: Call) -> Self:
        account_id = call.headers.get("Stripe-Account") or call.headers.get("Stripe-Context")
        if account_id in (None, self.account_id):
            return self
        if account_id not in self._connected:
            raise Rejected(403, f"This key has no access to the account {account_id!r}.", code="account_invalid")
        return self._connected[account_id]

    def new_id(self, kind: str) -> str:
        if kind == "api_key":
            return f"sk_test_5{self.account_id.removeprefix('acct_')}{random_text(80)}"
        prefix, length = _ID_SHAPES.get(kind, (f"{kind}_", 24))
        return prefix + random_text(length)

    def amount_step(self, currency: str) -> int:
        return 10 if currency in _THREE_DECIMALS else wire_scale(currency)[1]

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {tag: str(to_wire(amount, currency))} if kind == "capture" else {"tillwatch": tag}

    def subject(self, call: Call) -> str | None:
        subject = call.ids.get("id") or call.params.get("payment_intent") or call.params.get("charge")
        session = self._sessions.get(subject or "")
        return session.payment.id if session and session.payment else subject

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        usual = {"type": "api_error" if status >= 500 else "invalid_request_error", "code": _ERROR_CODES.get(status)}
        error = {**(CARD_DECLINED if status == 402 else usual), "message": message, **details}
        return answer({"error": {name: value for name, value in error.items() if value is not None}}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        if refusal.reason == "declined" and call.route.operation == "capture":
            return self.error(402, str(refusal))
        if refusal.reason == "declined" and call.route.operation == "refund":
            return self.error(400, str(refusal), code="charge_not_refundable")
        return self.error(400, str(refusal), code=_REFUSAL_CODES.get(refusal.reason, "payment_intent_unexpected_state"))

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        if first.answer is None:
            return super().repeated(call, first)
        if (call.path, sorted(call.pairs)) != (first.call.path, sorted(first.call.pairs)):
            return self.error(400, "This key was first used with other parameters.", type="idempotency_error")
        return replace(first.answer, headers={**first.answer.headers, "Idempotent-Replayed": "true"})

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment = change.payment
        for event_type, document in events_of(change, tags=self.has_lookup):
            self._emit(event_type, document, payment, change.caller.key)
        session = self._sessions.get(payment.id)
        if session is None or change.entry is None or change.entry.kind != "charge":
            return
        if session.status == "open" and change.entry.state != "failed":
            session.status = "complete"
            self._emit("checkout.session.completed", session_object(session), payment)
        elif change.was == "pending":
            self._emit(f"checkout.session.async_payment_{change.entry.state}", session_object(session), payment)

    def _emit(self, event_type: str, document: Json, payment: Payment | None, key: str | None = None) -> None:
        payload: Json = {
            "id": self.new_id("event"),
            "object": "event",
            "api_version": API_VERSION,
            "created": int(self.ledger.now()),
            "data": {"object": document},
            "livemode": bool(payment and payment.live),
            "pending_webhooks": 1,
            "request": {"id": None, "idempotency_key": key if self.has_lookup else None},
            "type": event_type,
        }
        if self.platform is not self:
            payload |= {"account": self.account_id, "context": self.account_id}
        event = Event(payload["id"], event_type, payment.id if payment else None, payload)
        insort(self._events_by_time, event, key=_event_time)
        self.emit(event)

    def webhook_target(self) -> tuple[str | None, list[str]]:
        return self.webhook_url or self.platform.webhook_url, self.platform.webhook_secrets

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        body = msgspec.json.format(json.dumps(thin_twin(event.payload) if thin else event.payload).encode(), indent=2)
        signed = b"%d.%b" % (timestamp, body)
        signatures = [f"v1={hmac.digest(secret.encode(), signed, 'sha256').hex()}" for secret in secrets]
        signature = ",".join([f"t={timestamp}", *signatures])
        return {"Content-Type": "application/json; charset=utf-8", "Stripe-Signature": signature}, body

    # Reads and lists.

    @route("GET", "/v1/account", "other")
    def _read_account(self, call: Call) -> Answer:
        return answer({"id": self.account_id, "object": "account"})

    @route("GET", "/v1/payment_intents/{id}", "read")
    def _read_intent(self, call: Call) -> Answer:
        expand = Params(call).expands("latest_charge")
        payment = self._intent(call)
        document = intent_object(payment, tags=self.has_lookup, expand=expand)
        for release in self._releases(payment) if expand else ():
            document["latest_charge"]["amount_refunded"] += to_wire(release.amount, payment.currency)
        return answer(document)

    def _releases(self, payment: Payment | None) -> list[Entry]:
        return release_refunds(payment) if payment and self.refunds_releases else []

    @route("GET", "/v1/{collection:charges|refunds|disputes}/{id}", "read", part=True)
    def _read_entry(self, call: Call) -> Answer:
        kind, name = _ENTRY_KINDS[call.ids["collection"]], call.ids["id"]
        releases = self._releases(self.ledger.payments.get(name.replace("re_", "pi_", 1)))
        entry = releases[0] if releases else self.ledger.entries.get(name)
        if entry is None or entry.kind != kind:
            raise Rejected(404, f"No such {kind}: {call.ids['id']!r}")
        document = entry_object(self.ledger.payments[entry.payment], entry, tags=self.has_lookup)
        if Params(call).expands("balance_transaction"):
            document["balance_transaction"] = {"reporting_category": "partial_capture_reversal" if releases else kind}
        return answer(document)

    @route("GET", "/v1/checkout/sessions/{id}", "read", part=True)
    def _read_session(self, call: Call) -> Answer:
        session = self._sessions.get(call.ids["id"])
        if session is None or session.id != call.ids["id"]:
            raise Rejected(404, f"No such checkout.session: {call.ids['id']!r}")
        document = session_object(session)
        if session.payment and Params(call).expands("payment_intent"):
            document["payment_intent"] = intent_object(session.payment, tags=self.has_lookup)
        return answer(document)

    @route("GET", "/v1/{collection:refunds|disputes}", "read", part=True)
    def _list_entries(self, call: Call) -> Answer:
        params = Params(call, *PAGING, "payment_intent", "charge")
        payments = {call.payment: self.find(call)} if call.payment else self.ledger.payments
        entries = (entry for payment in payments.values() for entry in payment.entries + self._releases(payment))
        return params.page(
            sorted((entry for entry in entries if entry.kind == _ENTRY_KINDS[call.ids["collection"]]), key=_created),
            _created,
            lambda entry: entry_object(payments[entry.payment], entry, tags=self.has_lookup),
        )

    @route("GET", "/v1/checkout/sessions", "read", part=True)
    def _list_sessions(self, call: Call) -> Answer:
        params = Params(call, *PAGING, "payment_intent", "status")
        status = params.choice("status", "open", "complete", "expired")
        sessions = (session for name, session in self._sessions.items() if name == (call.payment or session.id))
        rows = [session for session in sessions if status in (None, session.status)]
        return params.page(sorted(rows, key=_created), _created, session_object)

    @route("GET", "/v1/payment_intents", "list")
    def _list_intents(self, call: Call) -> Answer:
        params = Params(call, *PAGING, "customer")
        if not self.has_lookup:
            raise Rejected(400, "This account cannot list its payments.")
        customer, expand = params.get("customer"), params.expands("data.latest_charge")
        return params.page(
            sorted(self.ledger.payments.values(), key=_created),
            _created,
            lambda payment: intent_object(payment, tags=True, expand=expand),
            lambda payment: customer in (None, payment.method and payment.method.customer),
        )

    @route("GET", "/v1/events", "events")
    def _list_events(self, call: Call) -> Answer:
        params = Params(call, *PAGING, "type", "types", "delivery_success")
        types, pattern = params.many("types"), params.get("type")
        if len(types) > _EVENT_TYPES_MAX or (types and pattern):
            raise invalid("types", f"Give one type, or up to {_EVENT_TYPES_MAX} types, and not both.")
        oldest = self.ledger.now() - _EVENT_SECONDS
        unwanted = {each for each in (True, False) if params.flag("delivery_success", default=each) != each}

        def is_wanted(event: Event) -> bool:
            has_type = event.type in types if types else fnmatchcase(event.type, pattern or "*")
            return has_type and _event_time(event) >= oldest and event.delivered not in unwanted

        return params.page(self._events_by_time, _event_time, lambda event: event.payload, is_wanted)

    def _intent(self, call: Call) -> Payment:
        """The intent that the call names. The id of its charge or its session does not stand in for it."""
        name = call.ids.get("id") or call.params.get("payment_intent")
        if name is not None and name not in self.ledger.payments:
            raise Rejected(404, f"No such payment_intent: {name!r}")
        return self.find(call)

    # Money calls.

    @route("POST", "/v1/payment_intents/{id}/capture", "capture")
    def _capture(self, call: Call) -> Answer:
        params, payment = Params(call, "amount_to_capture", "final_capture", "metadata"), self._intent(call)
        self.ledger.capture(
            payment,
            params.amount("amount_to_capture", payment.currency),
            call.caller,
            final=params.flag("final_capture", default=True),
            pending=self.pending_captures,
            tags=params.metadata(intent_metadata(payment, tags=True)),
        )
        return _changed_intent(payment, params)

    @route("POST", "/v1/payment_intents/{id}/cancel", "void")
    def _cancel(self, call: Call) -> Answer:
        params, payment = Params(call, "cancellation_reason"), self._intent(call)
        reason = params.choice("cancellation_reason", "abandoned", "duplicate", "fraudulent", "requested_by_customer")
        if payment.id in self._sessions and payment.state != "authorized":
            raise Refusal("wrong_state", "A Checkout Session's intent can be canceled only while it awaits capture.")
        self.ledger.void(payment, call.caller, tags={"cancellation_reason": reason} if reason else None)
        return _changed_intent(payment, params)

    @route("POST", "/v1/refunds", "refund")
    def _refund(self, call: Call) -> Answer:
        params = Params(call, "payment_intent", "charge", "amount", "reason", "metadata")
        if call.payment is None:
            params.required("payment_intent")
        params.choice("reason", "duplicate", "fraudulent", "requested_by_customer")
        payment = self._intent(call)
        amount, tags = params.amount("amount", payment.currency), params.metadata()
        if payment.of("dispute", "pending", "succeeded"):
            return self.error(400, "The charge is disputed, and cannot be refunded.", code="charge_disputed")
        refund = self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags)
        return answer(entry_object(payment, refund, tags=True))

    @route("POST", "/v1/payment_intents", "charge")
    def _charge(self, call: Call) -> Answer:
        params = Params(
            call,
            *("amount", "currency", "customer", "payment_method", "confirm", "off_session", "capture_method"),
            *("metadata", "description", "payment_method_options"),
        )
        params.required("amount")
        currency, confirm = params.required("currency").upper(), params.flag("confirm")
        if params.flag("off_session") and not confirm:
            raise invalid("off_session", "off_session can be used only with confirm=true.")
        method = self._method(params) if confirm or params.get("payment_method") else None
        payment = self.ledger.open(
            params.amount("amount", currency) or 0,
            currency,
            method=method,
            tags=params.metadata(),
            manual_capture=params.choice("capture_method", "automatic", "automatic_async", "manual") == "manual",
            multicapture=params.get("payment_method_options[card][request_multicapture]") == "if_available",
        )
        outcome = method.outcome(capture=not payment.manual_capture) if method and confirm else "open"
        self.ledger.attempt(payment, outcome, call.caller)
        if payment.state == "failed":
            intent = intent_object(payment, tags=True)
            return self.error(402, "Your card was declined.", charge=intent["latest_charge"], payment_intent=intent)
        return _changed_intent(payment, params)

    def _method(self, params: Params) -> SavedMethod:
        method = self.methods.get(params.required("payment_method"))
        if method is None:
            raise invalid("payment_method", "No such PaymentMethod.", "resource_missing")
        if params.get("customer") != method.customer:
            raise invalid("customer", "The PaymentMethod does not belong to this customer.")
        return method


def _event_time(event: Event) -> int:
    return int(event.payload["created"])


def _changed_intent(payment: Payment, params: Params) -> Answer:
    return answer(intent_object(payment, tags=True, expand=params.expands("latest_charge")))


MERCHANT = StripeMerchant
