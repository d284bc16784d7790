"""Every gateway that Tillwatch speaks to."""

from gateways.checkout import Checkout
from gateways.contract import Client
from gateways.stripe import Stripe

_CLIENTS: tuple[type[Client], ...] = (
    Stripe,
    Checkout,
)

GATEWAYS = {client.spec.name: client for client in _CLIENTS}
