"""The operator console: server-rendered pages over `operations`."""
