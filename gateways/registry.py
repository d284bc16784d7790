"""Every gateway that Tillwatch speaks to."""

from gateways.contract import Client
from gateways.stripe import Stripe

_CLIENTS: tuple[type[Client], ...] = (
    Stripe,
)

GATEWAYS = {client.spec.name: client for client in _CLIENTS}
