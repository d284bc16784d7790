"""Stub gateways with their own books."""
