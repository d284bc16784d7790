"""The fault campaign: load and faults on a private installation, and a checker of the history that they leave."""
