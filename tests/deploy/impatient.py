"""The program, with half a second for a request's headers, and for a caller to go on reading."""

from runtime import protocol
from tillwatch.cli import main

protocol.HEADER_SECONDS_MAX = protocol.UNREAD_SECONDS_MAX = 0.5
main()
