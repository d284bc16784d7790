"""The command line. Commands import the service only when they run, so that --help is quick."""

import atexit
import gc

import click

from runtime.discovery import exports


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tillwatch")
def main() -> None:
    """Keeps each merchant's orders in step with their payment gateways, and never moves money twice."""
    # Most of a command's time is imports, whose objects are not worth collecting: not now, and not on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


for _commands in exports(__name__, "COMMANDS"):
    for _command in _commands:
        main.add_command(_command)
