"""Ways to spoil a good history, each with the rule that must then reject it."""

from copy import deepcopy
from datetime import UTC, datetime

SPOILERS = []


class Pages:
    """A history's records, and in them an order at Stripe with a refund that succeeded and nothing that failed."""

    def __init__(self, records):
        self.records = records
        troubled = {
            (each["tenant"], each["order"])
            for each in self.all("payment")
            if any(entry["state"] == "failed" for entry in each["entries"])
        }
        self.tenant, self.order, self.key = next(
            (order["tenant"], order["id"], intent["key"])
            for order in self.all("order")
            for intent in order["intents"]
            if order["tenant"].startswith("stripe") and (intent["kind"], intent["state"]) == ("refund", "succeeded")
            if (order["tenant"], order["id"]) not in troubled
        )

    def all(self, kind, **fields):
        return [each for each in self.records if each["record"] == kind and fields.items() <= each.items()]

    def ours(self, kind, **fields):
        return self.all(kind, tenant=self.tenant, **{"id" if kind == "order" else "order": self.order}, **fields)

    def drop(self, *records):
        dropped = {id(each) for each in records}
        self.records = [each for each in self.records if id(each) not in dropped]

    def edit(self, record):
        """A copy in the record's place, so that the original history stays good."""
        place = next(number for number, each in enumerate(self.records) if each is record)
        self.records[place] = deepcopy(record)
        return self.records[place]

    def add(self, record, /, **fields):
        self.records.append(record | fields)

    def intent(self):
        return next(each for each in self.edit(self.ours("order")[0])["intents"] if each["key"] == self.key)

    def refund(self):
        """The payment's entries, and the intent's among them."""
        [asked] = self.ours("asked", key=self.key)
        entries = self.edit(self.ours("payment")[0])["entries"]
        return entries, next(each for each in entries if (each["kind"], each["amount"]) == ("refund", asked["amount"]))


def breaks(rule):
    def register(spoil):
        SPOILERS.append((rule, spoil))
        return spoil

    return register


@breaks("event_lost")
def lose_an_acknowledged_event(pages):
    webhook = pages.all("webhook", tenant=pages.tenant, acknowledged=1)[0]
    pages.drop(*pages.all("event", tenant=pages.tenant, id=webhook["id"]))


@breaks("event_lost")
def lose_an_event_that_a_resync_finds_again(pages):
    webhook = pages.all("webhook", tenant=pages.tenant, acknowledged=1)[0]
    [event] = pages.all("event", tenant=pages.tenant, id=webhook["id"])
    pages.edit(event)["received_at"] = datetime.fromtimestamp(webhook["time"] + 1, UTC).isoformat()


@breaks("event_lost")
def lose_deliveries_that_have_no_id(pages):
    pages.drop(*(each for each in pages.all("event") if each["tenant"].startswith("cardcom")))


@breaks("event_repeated")
def store_an_event_twice(pages):
    pages.add(pages.all("event", tenant=pages.tenant)[0])


@breaks("event_stuck")
def leave_an_event_waiting(pages):
    pages.edit(pages.all("event", tenant=pages.tenant)[0])["outcome"] = "waiting"


@breaks("tenant_crossed")
def store_an_event_in_another_tenant(pages):
    pages.add(pages.all("event", tenant="adyen-0")[0], tenant=pages.tenant)


@breaks("tenant_crossed")
def show_another_tenants_payment(pages):
    pages.edit(pages.ours("order")[0])["payments"][0]["id"] = pages.all("payment", tenant="adyen-0")[0]["id"]


@breaks("tenant_crossed")
def put_a_change_in_another_tenants_feed(pages):
    pages.add(pages.ours("change")[0], feed="adyen-0")


@breaks("tenant_crossed")
def answer_another_tenants_key(pages):
    pages.edit(pages.all("trespass")[0])["status"] = 200


@breaks("moved_twice")
def refund_again_under_another_key(pages):
    entries, refund = pages.refund()
    entries.append(refund | {"id": "again", "key": "another"})


@breaks("moved_unasked")
def refund_another_amount(pages):
    pages.refund()[1]["amount"] = 10**9


@breaks("moved_unasked")
def carry_out_a_refused_request(pages):
    pages.edit(pages.ours("asked", key=pages.key)[0])["outcome"] = "refused"


@breaks("intent_unasked")
def store_an_intent_that_nobody_asked_for(pages):
    pages.drop(*pages.ours("asked", key=pages.key))


@breaks("intent_lost")
def lose_an_accepted_intent(pages):
    pages.edit(pages.ours("order")[0])["intents"] = []


@breaks("false_failure")
def fail_an_intent_that_moved_money(pages):
    pages.intent()["state"] = "failed"


@breaks("false_failure")
def call_an_intent_canceled_for_a_while(pages):
    told = next(each for each in pages.ours("change") if each["intent"] and each["intent"]["key"] == pages.key)
    pages.edit(told)["intent"]["state"] = "canceled"
    pages.refund()[1]["created"] = 0


@breaks("false_success")
def succeed_without_moving_money(pages):
    pages.refund()[1]["state"] = "failed"


@breaks("intent_unsettled")
def flag_an_intent_whose_outcome_the_gateway_shows(pages):
    intent = pages.intent()
    intent |= {"state": "pending", "needs_review": True, "code": "key_expired"}
    intent["attempts"][0]["outcome"] = "unknown"


@breaks("intent_unsettled")
def flag_an_intent_that_was_never_in_doubt(pages):
    pages.intent().update(state="pending", needs_review=True, code="key_expired", attempts=[])
    pages.refund()[1]["state"] = "failed"


@breaks("intent_unsettled")
def never_send_an_intent(pages):
    pages.intent().update(state="scheduled", attempts=[])
    pages.refund()[1]["state"] = "failed"


@breaks("order_lost")
def lose_a_registered_order(pages):
    pages.drop(*pages.ours("order"))


@breaks("order_unasked")
def make_an_order_from_an_event(pages):
    pages.drop(*pages.ours("registered"))


@breaks("order_differs")
def miss_a_refund(pages):
    pages.edit(pages.ours("payment")[0])["totals"]["refunded"] += 1


@breaks("order_differs")
def show_the_wrong_status(pages):
    pages.edit(pages.ours("order")[0])["status"] = "paid"


@breaks("went_back")
def let_an_old_read_win(pages):
    pages.edit(pages.ours("audit")[-1])["state"]["captured"] = 0


@breaks("audit_gap")
def skip_an_audit_row(pages):
    pages.drop(*pages.ours("audit", version=2))


@breaks("audit_gap")
def leave_out_an_operators_action(pages):
    pages.add(pages.ours("asked")[0], record="steered", action="pause", status=200, reason="off the record")


@breaks("audit_differs")
def change_an_order_with_no_audit_row(pages):
    pages.edit(pages.ours("order")[0])["attention"] = ["unheard_of"]


@breaks("audit_differs")
def make_an_attempt_with_no_audit_row(pages):
    attempts = pages.intent()["attempts"]
    attempts.append(attempts[-1] | {"number": len(attempts) + 1})


@breaks("feed_gap")
def skip_a_version_in_a_tenants_feed(pages):
    pages.drop(*pages.ours("change", feed=pages.tenant, version=2))


@breaks("feed_gap")
def end_the_platforms_feed_early(pages):
    pages.drop(*pages.ours("change", feed="platform", version=pages.ours("order")[0]["version"]))


@breaks("feed_gap")
def repeat_a_version_in_a_feed(pages):
    pages.add(pages.ours("change")[0])


@breaks("feed_differs")
def show_a_change_that_was_rolled_back(pages):
    pages.edit(pages.ours("change")[0])["captured"] += 1


@breaks("crashed")
def answer_with_a_500(pages):
    pages.add({"record": "error", "what": "GET /changes was answered with 500"})


@breaks("no_rest")
def never_come_to_rest(pages):
    pages.drop(*pages.all("rest"))


@breaks("no_rest")
def come_to_rest_late(pages):
    pages.edit(pages.all("rest")[0])["time"] += 1000


@breaks("idle")
def never_crash_postgresql(pages):
    pages.drop(*pages.all("fault", fault="postgres_crash"))


@breaks("idle")
def leave_a_gateway_out(pages):
    pages.drop(*(each for each in pages.all("webhook") if each["tenant"].startswith("mollie")))


@breaks("idle")
def refuse_most_intents(pages):
    asked = pages.all("asked")
    pages.records += [each | {"key": "more", "outcome": "refused"} for each in asked]
