"""Intents on real processes, judged by the sandbox's books."""
