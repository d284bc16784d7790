from starlette.applications import Starlette
from starlette.types import ASGIApp

from operations.context import Context


def create_console(context: Context) -> ASGIApp:
    return Starlette()
