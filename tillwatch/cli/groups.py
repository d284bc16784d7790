"""The command groups. They live apart so that any module can add a command to one."""

import click

tenants = click.Group("tenants", help="The merchants that this installation serves.")
keys = click.Group("keys", help="A tenant's API keys.")
accounts = click.Group("accounts", help="A tenant's gateway accounts, and their health.")
orders = click.Group("orders", help="Orders, and what has happened to their money.")
events = click.Group("events", help="The webhooks that gateways have sent.")
intents = click.Group("intents", help="Captures, refunds, voids and charges: the retry queue.")

COMMANDS = (tenants, keys, accounts, orders, events, intents)
