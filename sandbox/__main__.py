"""`python -m sandbox WEBHOOK_URL`: a stub Stripe account to try things on by hand."""

import argparse
import contextlib
import threading

from sandbox import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser("python -m sandbox", description="Run a stub Stripe, and print its settings.")
    parser.add_argument("webhook_url", help="where it posts its events")
    webhook_url = parser.parse_args().webhook_url
    with Sandbox() as sandbox, contextlib.suppress(KeyboardInterrupt):
        merchant = sandbox.merchant("stripe")
        merchant.webhook_url, merchant.auto_deliver = webhook_url, True
        settings = {
            "url": merchant.base_url,
            "key": merchant.api_key,
            "webhook_secret": merchant.webhook_secrets[0],
            **merchant.saved_method(),
        }
        print("\n".join(f"STRIPE_{name.upper()}={value}" for name, value in settings.items()), flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
