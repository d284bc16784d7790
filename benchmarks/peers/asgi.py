"""Serves a reference application as Tillwatch is served: one uvicorn process, on uvloop and httptools."""

import sys
from collections.abc import Mapping

from benchmarks.harness.load import Client
from benchmarks.harness.run import Run, free_port


async def start(run: Run, module: str, environment: Mapping[str, str]) -> Client:
    port = free_port()
    options = ["--port", port, "--loop", "uvloop", "--http", "httptools", "--no-access-log"]
    await run.serve(
        module, [sys.executable, "-m", "uvicorn", f"benchmarks.peers.{module}:app", *options], port, environment
    )
    return Client(run, port)
