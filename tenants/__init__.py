"""Tenants, their gateway accounts, sealed secrets and API keys."""
