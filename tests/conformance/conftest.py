"""A scenario mostly waits, for leases and polls. So its cases run side by side, and each test reports one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.cases import Till


@pytest.fixture(scope="module")
def outcome_of(request, service, sandbox):
    started = {}

    def run(scenario, case):
        scenario(Till(service, sandbox, case))

    with ThreadPoolExecutor(16) as pool:

        def wait_for(scenario, test):
            for item in request.session.items:
                if getattr(item, "function", None) is test.function and item not in started:
                    started[item] = pool.submit(run, scenario, item.callspec.params["case"])
            started[test].result()

        yield wait_for
        pool.shutdown(cancel_futures=True)
