import json
import subprocess
from contextlib import contextmanager

from tests.dev.dev_run import dev_run
from tests.dev.processes import all_end, family
from tests.support.service import QUICK, free_port
from tests.support.shop import Api, order_path
from tests.support.waiting import until

DIRECTORY = "it's a $dir"


@contextmanager
def demo(cwd, port):
    with dev_run(cwd, port, "--demo", "--dir", DIRECTORY, until="Still serving", **QUICK) as dev:
        token = (cwd / DIRECTORY / "admin-token").read_text().strip()
        assert token not in dev.output
        started = family(dev.pid)
        yield (
            dev.output,
            *(Api(f"http://127.0.0.1:{port}/v1/tenants/demo-{each}", token) for each in ("books", "bikes")),
        )
    assert dev.returncode == 0
    assert all_end(started)


def troubles(shop):
    until(lambda: not shop.items("/events", outcome="waiting"))
    return (
        {each["id"]: each["attention"] for each in shop.items("/orders", attention=True)},
        {each["id"]: each["health"]["status"] for each in shop.items("/accounts")},
        len(shop.items("/events", outcome="unmatched")),
        [each["order"] for each in shop.items("/intents") if each["paused"]],
    )


def test_the_demo_plays_twice_on_one_directory_and_the_first_runs_orders_still_work(tmp_path):
    port = free_port()
    with demo(tmp_path, port) as (output, books, bikes):
        pasted = [line for line in output.splitlines() if line.lstrip().startswith("curl ")]
        order, intents, events = (json.loads(subprocess.check_output(["sh", "-c", line])) for line in pasted)
        assert (order["status"], len(intents["items"]), len(events["items"])) == ("paid", 1, 3)
        assert len({each["status"] for each in books.items("/orders")}) >= 8
        [stuck] = until(lambda: books.items("/intents", needs_review=True))
        before = troubles(books), troubles(bikes)
        assert before[0][1] | before[1][1] == {"stripe": "ok", "checkout": "ok", "stripe-outlet": "failing"}

    with demo(tmp_path, port) as (_, books, bikes):
        until(lambda: (troubles(books), troubles(bikes)) == before)
        capture = order_path(stuck["order"], stuck["key"])
        books.ok("POST", f"{capture}/force", {"reason": "The gateway never saw it"})
        until(lambda: books.ok("GET", capture)["state"] == "succeeded")
        [paused] = before[1][3]
        bikes.ok("POST", f"{order_path(paused, 'refund')}/resume", {"reason": "The parcel is back"})
        until(lambda: bikes.ok("GET", order_path(paused))["refunded"] == 25000)
        until(lambda: books.items("/subscriptions/storefront/deliveries", order=stuck["order"], state="delivered"))
        until(lambda: books.ok("GET", "/subscriptions/storefront")["status"] == "ok")
