"""Judges a recorded history. It uses the standard library alone, so it shares no mistake with what it judges."""
