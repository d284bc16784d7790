"""One client per gateway, the registry, and what each gateway can do."""
