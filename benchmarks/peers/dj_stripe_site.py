# mypy: ignore-errors
"""The least Django site that dj-stripe needs. It runs in the peer's environment; as a script, it sets up the tables."""

import os

import stripe
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

stripe.api_base = os.environ["STUB_URL"]
stripe.enable_telemetry = False

settings.configure(
    SECRET_KEY="benchmark",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="djstripe.urls",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "djstripe"],
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"], "CONN_MAX_AGE": None}
    },
    LOGGING={"version": 1, "handlers": {"log": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["log"]}},
    STRIPE_LIVE_MODE=False,
    STRIPE_TEST_SECRET_KEY=os.environ["API_KEY"],
    DJSTRIPE_FOREIGN_KEY_TO_FIELD="id",
)
application = get_wsgi_application()

if __name__ == "__main__":
    from djstripe.models import Account, WebhookEndpoint

    call_command("migrate", verbosity=0)
    WebhookEndpoint.objects.create(
        id="we_benchmark",
        djstripe_uuid=os.environ["ENDPOINT"],
        djstripe_owner_account=Account.get_or_retrieve_for_api_key(os.environ["API_KEY"]),
        secret=os.environ["WEBHOOK_SECRET"],
        enabled_events=["*"],
        livemode=False,
    )
