"""One signature scheme per gateway: bytes, secrets and a time in, events out."""
