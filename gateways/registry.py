"""Every gateway that Tillwatch speaks to."""

from gateways.adyen import Adyen
from gateways.cardcom import CardCom
from gateways.checkout import Checkout
from gateways.contract import Client
from gateways.mollie import Mollie
from gateways.paypal import PayPal
from gateways.razorpay import Razorpay
from gateways.square import Square
from gateways.stripe import Stripe

_CLIENTS: tuple[type[Client], ...] = (
    Stripe,
    Checkout,
    Square,
    Razorpay,
    PayPal,
    Mollie,
    Adyen,
    CardCom,
)

GATEWAYS = {client.spec.name: client for client in _CLIENTS}
