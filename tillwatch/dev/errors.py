class DevError(Exception):
    """Something that stops a private server or `tillwatch dev`. The message is one line, for the user."""
