"""The checks of `tillwatch doctor`. They change nothing."""
