"""What each gateway's signature and payload cost the webhook endpoint, against Stripe's."""

from functools import partial

from benchmarks.harness.load import signed_webhooks, warm_up_and_timed
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from gateways.registry import GATEWAYS
from sandbox import Merchant, Sandbox

_RATE = "acknowledgements/s"


def _webhooks(merchant: Merchant, numbers: range) -> list[bytes]:
    """The last event of each of as many new payments, signed by the gateway's stub."""
    messages = []
    for number in numbers:
        merchant.pay(1999, reference=f"order-{number}")
        messages += signed_webhooks(merchant, merchant.events[-1:])
        merchant.events.clear()
    return messages


async def _acknowledge(gateway: str, run: Run) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    merchant = run.cleanup.enter_context(Sandbox()).merchant(gateway)
    await service.client.json(service.admin_request("POST", "/v1/tenants", {"id": "shop"}))
    saving = service.admin_request("PUT", "/v1/tenants/shop/accounts/main", merchant.account())
    merchant.webhook_url = (await service.client.json(saving))["webhook_url"]
    rate = await service.client.rate("acknowledge", partial(_webhooks, merchant))
    stored = warm_up_and_timed(run.size)[1].stop
    await run.expect_count(stored, "SELECT count(*) FROM events WHERE ignored IS NULL")
    return {_RATE: rate}


BENCHMARK = Benchmark(
    summary="Durable acknowledgements a second of each gateway's events, by one server process with no worker.",
    size=10_000,
    subjects={name: partial(_acknowledge, name) for name in GATEWAYS},
    targets=[
        Target(measure=_RATE, subject=name, versus="stripe", at_least=0.5) for name in GATEWAYS if name != "stripe"
    ],
)
