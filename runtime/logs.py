"""One JSON object a line, on standard error."""

import logging
import sys
from contextvars import ContextVar

import structlog
from structlog.typing import EventDict, Processor

from runtime import metrics

# Emptied when the request ends: a task that it started may go on to serve others.
request_fields: ContextVar[dict[str, str] | None] = ContextVar("request_fields", default=None)


def _annotate(_logger: object, _method: str, line: EventDict) -> EventDict:
    if line["level"] not in ("debug", "info"):
        metrics.LOGGED.add(line["level"])
    return {**line, **(request_fields.get() or {})}


def hush() -> None:
    """For a command, which says in one line of its own why it failed, and keeps standard output for its result."""
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger("error"),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


def configure(level: str = "info") -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        _annotate,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("tillwatch"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    # Libraries stay at warnings whatever our level: below that they quote URLs and parameters.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("tillwatch").setLevel(logging.DEBUG)
    logging.captureWarnings(True)
