"""`tillwatch dev`: the whole service on this machine, from one command."""

import shlex
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from tillwatch.dev.errors import DevError

if TYPE_CHECKING:
    from tillwatch.dev.stack import Stack

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@click.command()
@click.option("--demo", is_flag=True, help="Play a few payments on the sandbox, then keep serving.")
@click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path),
    default=".tillwatch",
    show_default=True,
    help="Where the data, keys and logs are kept.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True, help="The port, on loopback.")
def dev(demo: bool, directory: Path, port: int) -> None:
    """Run the server and a worker on a private PostgreSQL and Redis."""
    from tillwatch.dev.stack import Stack

    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    try:
        _serve(Stack(directory, port, notify_loopback=demo), demo)
    except KeyboardInterrupt:
        click.echo(f"Stopped. The data stays in {directory}.")
    except (DevError, OSError) as error:
        raise click.ClickException(str(error)) from error


def _serve(stack: "Stack", demo: bool) -> None:
    with stack.running(), ExitStack() as extras:
        click.echo(
            f"Tillwatch is ready at {stack.url} (Ctrl-C stops it)\n"
            f"  Console        {stack.url}/console\n"
            f"  API reference  {stack.url}/openapi.json\n"
            f"  Admin token    {stack.token_path}\n"
            f"  Command line   . {shlex.quote(str(stack.env_path))}\n"
            f"  Logs           {stack.server.log}, {stack.worker.log.name}"
        )
        if demo:
            from tillwatch.dev.demo import running

            extras.enter_context(running(stack.url, stack.admin_token, stack.token_path))
        stack.watch()


def _interrupt_once(*_: object) -> NoReturn:
    # A second signal would cut the orderly stop short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


COMMANDS = (dev,)
