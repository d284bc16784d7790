"""What a caller can do to orders and intents: permission, transaction, audit, wake-up."""
