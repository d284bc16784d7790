"""Tillwatch on one machine: private servers, generated keys and the demo."""
