"""Money, payment snapshots, order rules and the intent state machine. Pure."""
