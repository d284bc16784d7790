"""The webhook endpoint: limit, verify, commit, answer."""
