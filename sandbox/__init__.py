"""Stub gateways with their own books, signed webhooks and injectable faults.

A gateway is one module, `sandbox/<name>.py`, whose `MERCHANT` is a subclass of `Merchant`.
"""

from sandbox.faults import Gate
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Refusal, Totals
from sandbox.server import Sandbox
from sandbox.traffic import Request
from sandbox.webhooks import Event

__all__ = ["Entry", "Event", "Gate", "Merchant", "Refusal", "Request", "Sandbox", "Totals"]
