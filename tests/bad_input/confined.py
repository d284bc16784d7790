"""The program, with a cap on its memory and CPU time, and unable to make any HTTP request."""

import os
import resource
import sys

import aiohttp

from tillwatch.cli import main


async def _refuse(*_, **__):
    print("outbound request stopped", file=sys.stderr, flush=True)
    raise aiohttp.ClientConnectionError


aiohttp.ClientSession._request = _refuse
resource.setrlimit(resource.RLIMIT_CPU, (120 + int(os.environ.get("FUZZ_SECONDS", 0)),) * 2)
if sys.platform == "linux":  # macOS does not enforce it.
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
main()
